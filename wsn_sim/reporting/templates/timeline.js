// Charts over time fit the screen, zoom, and read out a moment. drawing/timeline.py describes their parts.

const DAY_S = 86400;
const LEAST_MOMENTS = 6; // that a zoom still shows
const LEAST_DRAG = 6; // pixels; anything shorter is a click

// The work waits for the next frame, since it may change the height of the element that is watched.
function onNewWidth(element, action) {
  let width = element.clientWidth;
  action();
  new ResizeObserver(() => {
    if (element.clientWidth !== width) requestAnimationFrame(action);
    width = element.clientWidth;
  }).observe(element);
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function svgElement(name, attributes) {
  return setAttributes(document.createElementNS("http://www.w3.org/2000/svg", name), attributes);
}

function clock(seconds) {
  const date = new Date(1000 * seconds);
  if (seconds % DAY_S) return date.toISOString().slice(11, seconds % 60 ? 19 : 16);
  return date.toLocaleDateString("en-US", { month: "short", day: "2-digit", timeZone: "UTC" });
}

class Timeline {
  constructor(figure) {
    this.figure = figure;
    this.data = JSON.parse(figure.dataset.timeline);
    this.svg = figure.querySelector("svg");
    this.panel = figure.querySelector(".marks");
    this.drawnWidth = this.panel.width.baseVal.value;
    this.margins = this.svg.width.baseVal.value - this.drawnWidth;
    this.tickColour = this.svg.querySelector(".x-ticks path")?.getAttribute("stroke") ?? "grey";
    this.low = this.data.low;
    this.high = this.data.high;
    this.dragStart = null;
    this.cursor = svgElement("rect", { class: "cursor", height: "100%" });
    this.panel.append(this.cursor);
    for (const mark of this.panel.children) mark.setAttribute("vector-effect", "non-scaling-stroke");
    this.addControls();
    onNewWidth(figure, () => this.draw());
  }

  addControls() {
    const button = (text, purpose, action) => addButton(this.figure, text, purpose, action);
    const showAll = () => this.show(this.data.low, this.data.high);
    const zoomIn = button("+", "Zoom in, or drag across the chart", () => this.reframe(0.25, 0.75));
    zoomIn.classList.add("first-of-group");
    this.whenZoomed = [
      button("−", "Zoom out", () => this.reframe(-0.5, 1.5)),
      button("‹", "Earlier", () => this.reframe(-0.5, 0.5)),
      button("›", "Later", () => this.reframe(0.5, 1.5)),
      button("All", "Show all", showAll),
    ];
    this.svg.addEventListener("dblclick", showAll);
    this.svg.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      this.dragStart = { x: event.clientX, time: this.timeAt(event) };
      this.svg.setPointerCapture(event.pointerId);
    });
    this.svg.addEventListener("pointerup", (event) => {
      if (this.dragStart && Math.abs(event.clientX - this.dragStart.x) >= LEAST_DRAG) {
        const ends = [this.dragStart.time, this.timeAt(event)];
        this.show(Math.min(...ends), Math.max(...ends));
      }
    });
    this.svg.addEventListener("lostpointercapture", () => (this.dragStart = null));
    this.svg.addEventListener("pointerleave", () => this.cursor.removeAttribute("width"));
  }

  // The new ends are shares of the stretch now on show.
  reframe(from, to) {
    const span = this.high - this.low;
    this.show(this.low + from * span, this.low + to * span);
  }

  show(low, high) {
    const whole = this.data.high - this.data.low;
    const span = Math.min(Math.max(high - low, (whole * LEAST_MOMENTS) / this.data.at.length), whole);
    this.low = Math.min(Math.max((low + high - span) / 2, this.data.low), this.data.high - span);
    this.high = this.low + span;
    this.cursor.removeAttribute("width");
    this.draw();
  }

  // Where a time is among the marks, which keep the coordinates that they were drawn in.
  drawnAt(time) {
    return ((time - this.data.low) / (this.data.high - this.data.low)) * this.drawnWidth;
  }

  timeAt(event) {
    const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.cursor.getScreenCTM().inverse());
    const time = this.data.low + (x / this.drawnWidth) * (this.data.high - this.data.low);
    return Math.min(Math.max(time, this.low), this.high);
  }

  draw() {
    const width = Math.max(this.figure.clientWidth, this.data.leastWidth);
    const panelWidth = width - this.margins;
    const left = this.drawnAt(this.low);
    const shown = this.drawnAt(this.high) - left;
    setAttributes(this.svg, { width, viewBox: `0 0 ${width} ${this.svg.height.baseVal.value}` });
    setAttributes(this.panel, { width: panelWidth, viewBox: `${left} 0 ${shown} ${this.panel.height.baseVal.value}` });
    this.svg.querySelector(".x-title").setAttribute("x", panelWidth / 2);
    this.svg.querySelector(".x-ticks").replaceChildren(...this.ticks(panelWidth));
    for (const button of this.whenZoomed) button.disabled = shown > 0.999 * this.drawnWidth;
  }

  *ticks(panelWidth) {
    const { steps, tickGap, isDated } = this.data;
    const pixelsEach = panelWidth / (this.high - this.low);
    const step = steps.find((each) => each * pixelsEach >= tickGap) ?? steps.at(-1);
    for (let count = Math.ceil(this.low / step); count * step <= this.high; count++) {
      const time = count * step + 0; // -0 would show its sign
      const x = (time - this.low) * pixelsEach;
      const label = svgElement("text", { x, y: 17, "text-anchor": "middle" });
      label.textContent = isDated ? clock(time) : time.toLocaleString("en-US", { maximumFractionDigits: 9 });
      yield svgElement("path", { d: `M${x} 0v4`, stroke: this.tickColour });
      yield label;
    }
  }

  // Moves the cursor to the moment nearest to the pointer, and returns that moment's figures.
  pointAt(event) {
    const { at, headings, lines } = this.data;
    const time = this.timeAt(event);
    const nearest = at.reduce((best, each, i) => (Math.abs(each - time) < Math.abs(at[best] - time) ? i : best), 0);
    const ends = (this.dragStart ? [this.dragStart.time, time] : [at[nearest]]).map((end) => this.drawnAt(end));
    // A rectangle of no width would not be drawn.
    setAttributes(this.cursor, { x: Math.min(...ends), width: Math.max(...ends) - Math.min(...ends) + 1e-3 });
    const figures = lines.filter(([, values]) => values[nearest]).map(([name, values]) => `${name}: ${values[nearest]}`);
    return [headings[nearest], ...figures].join("\n");
  }
}

const timelines = new Map();
for (const figure of document.querySelectorAll("[data-timeline]")) {
  timelines.set(figure.querySelector("svg"), new Timeline(figure));
}
