// Sorting and search for the two lists. All text goes into the page as text.
"use strict";

const MOST_FUNCTIONS = 200;
const search = document.getElementById("search");

// Each item has `keys` to sort by, one a column, the `text` to search in, and `row()`.
function makeList(id, items, most) {
  const table = document.getElementById(id);
  const headings = [...table.tHead.rows[0].cells];

  function show() {
    const words = search.value.toLowerCase().split(/\s+/);
    const found = items.filter((item) => words.every((word) => item.text.includes(word)));
    const body = document.createElement("tbody");
    for (const item of found.slice(0, most)) body.append(item.row());
    table.tBodies[0].replaceWith(body);
    const shown = body.rows.length;
    document.getElementById(`${id}-shown`).textContent =
      shown < found.length ? `the first ${shown} of ${found.length}` : `${shown} of ${items.length}`;
  }

  function sort(column, order) {
    const sign = order === "ascending" ? 1 : -1;
    const compare = (a, b) => (a < b ? -sign : a > b ? sign : 0);
    items.sort((a, b) => compare(a.keys[column], b.keys[column]));
    for (const heading of headings) heading.removeAttribute("aria-sort");
    headings[column].setAttribute("aria-sort", order);
    show();
  }

  headings.forEach((heading, column) => {
    const order = () => heading.getAttribute("aria-sort");
    heading.addEventListener("click", () =>
      sort(column, order() === "ascending" ? "descending" : "ascending"),
    );
    if (order()) sort(column, order());
  });
  search.addEventListener("input", show);
}

function fileItem(row) {
  const keys = [...row.cells].map((cell) =>
    "sort" in cell.dataset ? Number(cell.dataset.sort) : cell.textContent,
  );
  return { keys, text: keys[0].toLowerCase(), row: () => row };
}

function functionItem([name, fileNumber, line, calls, callsText]) {
  const [file, page] = REPORT.files[fileNumber];
  function row() {
    const element = document.createElement("tr");
    const link = Object.assign(document.createElement("a"), { href: `${page}#L${line}` });
    link.append(name);
    Object.assign(element.insertCell(), { className: "name" }).append(link);
    element.insertCell().append(`${file}:${line}`);
    Object.assign(element.insertCell(), { className: "number" }).append(callsText);
    return element;
  }
  const place = `${file}:${String(line).padStart(10, "0")}`;
  return { keys: [name, place, calls], text: `${name} ${file}`.toLowerCase(), row };
}

makeList("files", [...document.querySelectorAll("#files tbody tr")].map(fileItem), Infinity);
makeList("functions", REPORT.functions.map(functionItem), MOST_FUNCTIONS);
