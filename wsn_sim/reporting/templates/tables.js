// Tables sort by a heading, and one that is too wide is set tighter, or else as a card for each row.

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const cellOf = (row) => row.cells[heading.cellIndex];
  const isNumeric = [...body.rows].some((row) => cellOf(row)?.dataset.order);
  const keyOf = (row) => (isNumeric ? cellOf(row)?.dataset.order : cellOf(row)?.textContent);
  const compare = isNumeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  // Rows with no value stay last, whichever way the rest run.
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [keyOf(first), keyOf(second)];
    return a === undefined || b === undefined ? (a === undefined) - (b === undefined) : sign * compare(a, b);
  });
  body.append(...rows);
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortBy(heading));
}

const LAYOUTS = [[], ["tight"], ["tight", "wrapped"], ["cards"]];

function fit(table) {
  for (const layout of LAYOUTS) {
    table.classList.remove(...LAYOUTS.flat());
    table.classList.add(...layout);
    if (table.offsetWidth <= table.parentElement.clientWidth + 1) break;
  }
  if (!table.matches(".cards") || !table.tHead) return;
  const headings = table.tHead.rows[0].cells;
  for (const cell of table.querySelectorAll("td:not([colspan])")) {
    cell.dataset.heading = headings[cell.cellIndex].textContent.trim();
  }
}

for (const table of document.querySelectorAll("table")) {
  onNewWidth(table.parentElement, () => fit(table));
}
