// The figures of whatever is under the pointer, or under a finger.

const MOST_MARKS = 3;
const hover = document.getElementById("hover");

// Marks may lie on top of each other, so each of them is listed.
function detailsAt(event) {
  const chart = event.target.closest("figure > svg");
  if (!chart) return [];
  const marks = document.elementsFromPoint(event.clientX, event.clientY).filter((each) => each.matches("svg [aria-label]"));
  const details = marks.slice(0, MOST_MARKS).map((mark) => mark.getAttribute("aria-label"));
  if (marks.length > MOST_MARKS) details.push(`and ${marks.length - MOST_MARKS} more here`);
  return timelines.has(chart) ? [timelines.get(chart).pointAt(event), ...details] : details;
}

function showDetails(event) {
  const details = detailsAt(event);
  hover.hidden = !details.length;
  if (hover.hidden) return;
  hover.replaceChildren(...details.map((text) => Object.assign(document.createElement("div"), { textContent: text })));
  hover.style.left = "0"; // so that its width is measured with room to spare
  const above = event.clientY - hover.offsetHeight - 12;
  const below = Math.min(event.clientY + 16, innerHeight - hover.offsetHeight);
  const right = event.clientX + 12;
  const fits = right + hover.offsetWidth < document.documentElement.clientWidth;
  hover.style.left = `${fits ? right : Math.max(4, event.clientX - 12 - hover.offsetWidth)}px`;
  hover.style.top = `${above > 0 ? above : Math.max(below, 0)}px`;
}

document.addEventListener("pointermove", showDetails);
document.addEventListener("pointerdown", showDetails);
document.addEventListener("scroll", () => (hover.hidden = true));
