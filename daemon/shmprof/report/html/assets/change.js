// What `report --diff` adds to the pages.

function findingLines(file, page) {
  const link = ([first, last]) =>
    h("a", { href: `${page}#L${first}` }, first === last ? `${first}` : `${first}-${last}`);
  return file.findings.map(([what, spans]) =>
    h(
      "div.finding",
      null,
      `${capital(what)}: `,
      spans.map((span, at) => [at > 0 && ", ", link(span)]),
    ),
  );
}

function changeSection(change) {
  const shares = ([lines, branches]) => [shareCell(lines), shareCell(branches, "wide")];
  const row = (file) =>
    h(
      "tr",
      null,
      h(
        "td.name",
        null,
        file.page
          ? h("a", { href: fileLink(file.page, file.line) }, breakable(file.name))
          : file.name,
        findingLines(file, file.page ?? ""),
      ),
      shares(file.totals),
    );
  const table = h(
    "table.list",
    null,
    h(
      "thead",
      null,
      h(
        "tr",
        null,
        h("th", null, "File"),
        h("th.number", null, "Lines"),
        h("th.number.wide", null, "Branches"),
      ),
    ),
    h("tbody", null, change.files.map(row)),
    h("tfoot", null, h("tr", null, h("td", null, "Total"), shares(change.totals))),
  );
  const others = change.others.map(([reason, names]) =>
    h("details", null, h("summary", null, `${reason}: ${names.length}`), names.join(", ")),
  );
  return h(
    "section.panel",
    { id: "change" },
    h("h2", null, change.title),
    h("p", null, change.outcome),
    change.files.length > 0 && table,
    others,
  );
}
