// The totals and the rows of the first page as elements.

function cards({ totals, unknownLines }) {
  const card = (share, at) =>
    (share[1] > 0 || at < 2) &&
    h(
      `div.${grade(share)}`,
      { id: `total-${TOTALS[at]}` },
      h("dt", null, at === 3 ? "MC/DC conditions" : capital(TOTALS[at])),
      h(
        "dd",
        null,
        h("strong", null, percent(share)),
        h("span", null, `${figure(share[0])} of ${figure(share[1])}`),
        bar(share),
      ),
    );
  const unknown = h(
    "div",
    null,
    h("dt", null, "Unknown, from before an attach"),
    h("dd", null, h("strong", null, figure(unknownLines)), h("span", null, "lines")),
  );
  return h("dl.cards", null, totals.map(card), unknownLines > 0 && unknown);
}

// Names are given from `folder` on. `hashWith` makes a link to the same list with some changes.
class Rows {
  constructor(folder, now, hashWith) {
    Object.assign(this, { folder, now, hashWith });
  }

  // The first few functions that a search finds stand below the files.
  alsoFound(functions) {
    const first = sorted(functions, FUNCTION_COLUMNS.calls[1], false).slice(0, 20);
    const head = Object.values(FUNCTION_COLUMNS).map(([title, , , style]) =>
      h(`th.${style}`, { scope: "col" }, title),
    );
    const all = h(
      "a",
      { href: this.hashWith({ view: "functions", sort: null, order: null }) },
      `All ${figure(functions.length)} functions`,
    );
    return h(
      "section",
      null,
      h(
        "table.list",
        { id: "functions" },
        h("thead", null, h("tr", null, head)),
        h(
          "tbody",
          null,
          first.map((one) => this.ofFunction(one)),
        ),
      ),
      functions.length > first.length && h("p", null, all),
    );
  }

  ofFile(one, keys) {
    const [hit, found] = one.totals[0];
    const href = one.size ? this.hashWith({ in: one.name }) : fileLink(one.page);
    const others = keys.slice(3).map((key) => [key, one.totals[TOTALS.indexOf(key)]]);
    const level = freshness(one.ranAt, this.now);
    return h(
      `tr.${level}`,
      null,
      h(
        "td.name",
        null,
        h(one.size ? "a.folder" : "a", { href }, breakable(one.name.slice(this.folder.length))),
        one.size > 0 && h("small", null, several(one.size, "file")),
        pulse(level),
        h(
          "small.narrow",
          null,
          others
            .filter(([, own]) => own[1])
            .map(([key, own]) => `${key} ${percent(own)}`)
            .join(", "),
        ),
      ),
      h("td.number.missed-lines", null, found ? figure(found - hit) : "-"),
      shareCell(one.totals[0]),
      others.map(([, share]) => shareCell(share, "wide")),
    );
  }

  ofFunction(one) {
    const where = `${one.file.name.slice(this.folder.length)}:${one.head}`;
    const idle = one.instances.filter(([, calls]) => !calls).length;
    const about =
      several(one.instances.length, "instance") + (idle && one.calls ? `, ${idle} never run` : "");
    const level = freshness(one.file.functionsRanAt?.[one.line], this.now);
    return h(
      `tr.${level}`,
      null,
      h(
        "td.name",
        null,
        h("a", { href: fileLink(one.file.page, one.head) }, breakable(one.name)),
        one.instances.length > 0 && h("small", null, about),
        pulse(level),
        h("small.narrow", null, `${where}, last run ${lastRun(one.stamp)}`),
      ),
      h("td.where.wide", null, breakable(where)),
      h(`td.number.${one.calls ? "" : "none"}`, null, callsText(one.calls)),
      h("td.last.wide", null, lastRun(one.stamp)),
    );
  }
}
