// Each chart is saved from the page itself, as it is shown, so that report.html needs no file beside it.

const PNG_SCALE = 3;

function addButton(figure, text, purpose, action) {
  const button = Object.assign(document.createElement("button"), { textContent: text, title: purpose });
  button.setAttribute("aria-label", purpose);
  button.addEventListener("click", action);
  figure.querySelector("header").append(button);
  return button;
}

function download(name, address) {
  Object.assign(document.createElement("a"), { download: name, href: address }).click();
}

// The page's styles stay behind, so a chart saved from a dark page is light.
function svgOf(figure) {
  const svg = figure.querySelector("svg").cloneNode(true);
  svg.querySelector(".cursor")?.remove();
  return new XMLSerializer().serializeToString(svg);
}

function saveSvg(figure) {
  download(`${figure.id}.svg`, URL.createObjectURL(new Blob([svgOf(figure)], { type: "image/svg+xml" })));
}

async function savePng(figure) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svgOf(figure))}`;
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = PNG_SCALE * image.width;
  canvas.height = PNG_SCALE * image.height;
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((picture) => download(`${figure.id}.png`, URL.createObjectURL(picture)));
}

for (const figure of document.querySelectorAll("figure")) {
  addButton(figure, "Save SVG", "Save as SVG", () => saveSvg(figure));
  addButton(figure, "PNG", "Save as PNG", () => savePng(figure));
}
