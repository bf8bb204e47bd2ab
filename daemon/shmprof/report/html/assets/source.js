// A source file's page. Its lines are in blocks: those in sight are drawn at once, and the others
// in the background, so that a long file opens quickly and the browser can still search it.

const BLOCK = 100;
const HEATS = 5;
const SIGNS = { missed: ["✗", "not run"], partly: ["◐", "partly run"] };

class SourcePage {
  constructor(main) {
    this.file = null;
    this.selected = 0;
    this.near = new Set();
    // The live page sets this, and is told whenever the windows are shown.
    this.onWindowsNeeded = () => {};
    const button = (id, text, key, onclick) =>
      h(
        "button",
        { id, onclick, "aria-keyshortcuts": key },
        text,
        h("kbd", { "aria-hidden": "true" }, key),
      );
    this.title = h("div.title");
    this.goal = h("select", {
      id: "goal",
      "aria-label": "What to go to",
      onchange: () => this.drawPosition(),
    });
    this.position = h("span.quiet", { id: "position", role: "status" });
    this.allArms = h("input", {
      id: "all-branches",
      type: "checkbox",
      onchange: () => this.drawAll(),
    });
    this.jump = h("select", {
      id: "jump",
      "aria-label": "Go to a function",
      onchange: () => this.jumpToFunction(),
    });
    for (const event of ["focus", "pointerdown"])
      this.jump.addEventListener(event, () => this.listFunctions());
    this.jump.addEventListener("keydown", (event) => this.browseFunctions(event));
    this.jump.addEventListener("blur", () =>
      Object.assign(this.jump, { value: "", isBrowsed: false }),
    );
    this.overview = new Overview(
      () => this.stops(),
      (line) => this.select(line, "center"),
    );
    this.tools = h(
      "div.tools",
      { hidden: true },
      h(
        "div.group",
        null,
        button("previous", "Previous", "p", () => this.step(-1)),
        button("next", "Next", "n", () => this.step(1)),
        this.goal,
        this.position,
      ),
      h("div.group", null, this.jump, h("label", null, this.allArms, "All branches")),
    );
    this.header = h("header.stays", null, this.title, this.tools, this.overview.element);
    this.about = h("div.about");
    this.source = h("div.source", {
      id: "source",
      tabindex: 0,
      role: "group",
      "aria-label": "Source. j and k select a line.",
      onclick: (event) => this.click(event),
    });
    this.facts = h("dl");
    const close = h("button", { "aria-label": "Close", onclick: () => this.select(0) }, "×");
    this.panel = h(
      "aside.details",
      { id: "details", hidden: true, "aria-label": "The selected line" },
      this.facts,
      close,
    );
    main.append(this.header, this.about, this.source, this.panel);
    main.classList.add("file");

    this.watcher = new IntersectionObserver((entries) => this.notice(entries), {
      rootMargin: "1500px",
    });
    addEventListener("hashchange", () => this.followHash());
    addEventListener("scroll", () => this.drawThumb(), { passive: true });
    bindKeys({
      n: () => this.step(1),
      p: () => this.step(-1),
      j: () => this.move(1),
      k: () => this.move(-1),
      b: () => this.allArms.click(),
      f: () => this.jump.focus(),
      u: () => [...this.title.querySelectorAll("a")].at(-1)?.click(),
      Escape: () => this.select(0),
    });
  }

  // The live page gives it the file only if that has changed, and its text only if `isWhole`.
  show(data) {
    const [old, isFirst] = [this.file, !this.blocks];
    this.data = data;
    this.file = data.isWhole || !old ? data.file : data.file ? { ...old, ...data.file } : old;
    this.tools.hidden = this.source.hidden = this.overview.element.hidden = !this.file;
    if (!this.file) {
      this.panel.hidden = true;
      update(
        this.title,
        h("h1", null, h("a", { href: indexLink("") }, data.heading.project || "shmprof")),
      );
      return update(this.about, problemLine(data.problem));
    }
    const { file } = this;
    const isNewText = !old || old.text !== file.text;
    if (isNewText) {
      this.texts = file.text ? file.text.replace(/\n$/, "").split("\n") : [];
      this.colour = colourer(file.name, file.text ?? "", this.texts);
      this.windows = file.windows;
    }
    if (data.file) {
      this.marks = new Marks(file, this.texts);
      const numbers = this.marks.numbers();
      if (isNewText || String(numbers) !== String(this.numbers)) this.layOut(numbers);
    }
    this.drawHeader();
    this.drawAll();
    if (isFirst) this.arrive();
  }

  showWindows(windows) {
    this.windows = windows;
    this.drawPanel();
  }

  arrive() {
    const { top } = place.get();
    this.followHash();
    if (top) this.rowOf(top[0])?.scrollIntoView({ block: "start" });
    if (top) scrollBy(0, (this.rowOf(top[0])?.getBoundingClientRect().top ?? 0) - top[1]);
    if (!top && !this.selected) this.drawBlock(this.blocks[0]);
    place.follow(() => {
      const line = scrollY > 0 && this.file && this.lineAt(0);
      return { top: line ? [line, this.rowOf(line).getBoundingClientRect().top] : null };
    });
    this.drawThumb();
  }

  layOut(numbers) {
    this.numbers = numbers;
    this.indexOf = new Map(numbers.map((line, index) => [line, index]));
    if (!this.indexOf.has(this.selected)) this.selected = 0;
    this.watcher.disconnect();
    this.near.clear();
    this.blocks = [];
    for (let at = 0; at < numbers.length; at += BLOCK) {
      const block = Object.assign(h("div.block"), { lines: numbers.slice(at, at + BLOCK) });
      block.style.setProperty("--rows", block.lines.length);
      this.watcher.observe(block);
      this.blocks.push(block);
    }
    this.source.replaceChildren(...this.blocks);
    this.source.style.setProperty("--digits", String(numbers.at(-1) ?? 0).length);
    const blocks = this.blocks;
    const fill = () => {
      const empty =
        blocks === this.blocks && this.file ? blocks.filter((block) => !block.firstChild) : [];
      for (const block of empty.slice(0, 3)) this.drawBlock(block);
      if (empty.length) setTimeout(fill, 10);
    };
    setTimeout(fill, 200);
  }

  notice(entries) {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) this.near.add(target);
      else this.near.delete(target);
    }
    for (const block of this.near) this.drawBlock(block);
  }

  drawAll() {
    for (const block of this.blocks) block.isDrawn = false;
    for (const block of this.near) this.drawBlock(block);
    this.drawPanel();
  }

  drawBlock(block) {
    if (!block || block.isDrawn || !this.file) return;
    if (!block.firstChild) block.append(...block.lines.map((line) => this.makeRow(line)));
    block.lines.forEach((line, at) => this.drawRow(block.children[at], line));
    block.isDrawn = true;
  }

  makeRow(line) {
    const code = line <= this.texts.length ? this.colour(line - 1) : [];
    const number = h("a.line", { href: `#L${line}`, tabindex: -1 }, String(line));
    return h(
      "div",
      { id: `L${line}` },
      number,
      h("span.count"),
      h("span.sign"),
      h("span.code", null, code),
    );
  }

  drawRow(row, line) {
    const [{ marks }, { hottest, now }] = [this, this.data];
    const [count, kind] = [marks.counts.get(line), marks.kindOf(line)];
    const level = freshness(marks.ranAt.get(line), now);
    const heat =
      count &&
      1 + Math.round(((HEATS - 1) * Math.log(count)) / Math.log(Math.max(hottest, count, 100)));
    const styles = [
      "row",
      kind,
      heat && `heat${heat}`,
      level,
      marks.changed.has(line) && "changed",
      line === this.selected && "selected",
    ];
    const className = styles.filter(Boolean).join(" ");
    const isNoted = this.allArms.checked || (kind === "partly" && !this.data.heading.isWindow);
    const look = `${className} ${count} ${this.allArms.checked} ${isNoted && [marks.branches.get(line), marks.conditions.get(line), marks.idle.get(line)]}`;
    if (row.look === look) return;
    Object.assign(row, { look, className });
    const [, countCell, signCell, , oldNotes] = row.children;
    const isLong = count >= 1e6 && marks.isCounted;
    countCell.textContent =
      count === undefined
        ? kind === "unknown"
          ? "?"
          : ""
        : isLong
          ? SHORT_NUMBERS.format(count)
          : marks.countText(count);
    const [sign, label] = SIGNS[kind] ?? [];
    signCell.replaceChildren(
      pulse(level) || (sign ? h("span", { role: "img", "aria-label": label }, sign) : ""),
    );
    oldNotes?.remove();
    const notes = isNoted ? notesOn(marks, line, this.allArms.checked) : [];
    if (notes.length) row.append(h("div.notes", null, notes));
  }

  drawHeader() {
    const [{ file, marks }, { heading }] = [this, this.data];
    document.title = file.name;
    const total = (share, at) =>
      (share[1] > 0 || !at) &&
      h(
        `span.${grade(share)}`,
        { id: `total-${TOTALS[at]}` },
        `${at === 3 ? "MC/DC" : capital(TOTALS[at])} `,
        h("strong", null, percent(share)),
        h("small", null, ` ${figure(share[0])}/${figure(share[1])}`),
      );
    update(
      this.title,
      h(
        "h1",
        null,
        crumbs(heading.project, file.name, (folder) => indexLink(folderHash(folder))),
      ),
      h("p.totals", null, file.totals.map(total)),
    );
    document.body.classList.toggle("of-window", heading.isWindow);

    const { change } = file;
    const key = (style, sign, text) => h(`span.key.${style}`, null, sign && `${sign} `, text);
    const legend = [
      heading.isWindow ? key("idle", "✗", "not run") : key("missed", "✗", "not run"),
      key("partly", "◐", "partly run"),
      marks.isCounted
        ? [key("heat1", "", "seldom"), key("heat5", "", "often")]
        : key("heat1", "", "ran"),
      marks.unknown.size > 0 && key("unknown", "?", "from before an attach"),
      change && key("changed", "+", "changed"),
      IS_LIVE && key("fresh", "●", "just ran"),
      h(
        "span.keys",
        null,
        "Select a line for its details. Keys: j and k lines, f functions, b branches, u up.",
      ),
    ];
    update(
      this.about,
      h("div", null, remarks(heading, 1)),
      h(
        "div",
        null,
        file.problem &&
          h(file.text === null ? "p.remark.loss" : "p.quiet", { id: "problem" }, file.problem),
      ),
      h(
        "div",
        null,
        change && [
          h(
            "p",
            { id: "changed" },
            `${change.title}: ${change.totals[0][0]} of ${change.totals[0][1]} changed lines ran.`,
          ),
          findingLines(change, ""),
        ],
      ),
      h("p.legend", null, legend),
    );

    const goals = [
      ["misses", "any miss"],
      ["missed", "missed lines"],
      ["ran", "lines that ran"],
    ];
    if (heading.isWindow) goals.unshift(goals.pop());
    if (change) goals.push(["changed", "changed lines"]);
    if (IS_LIVE) goals.push(["fresh", "just ran"]);
    update(
      this.goal,
      goals.map(([value, text]) => h("option", { value }, text)),
    );
    if (!this.jump.firstChild)
      this.jump.append(h("option", { value: "" }, several(marks.functions.length, "function")));
    this.allArms.parentNode.hidden = !marks.branches.size && !marks.conditions.size;
    this.jump.hidden = !marks.functions.length;
    this.overview.draw(marks, this.numbers, this.data.now);
    this.drawPosition();
  }

  drawThumb() {
    if (!this.file) return;
    const { top, height } = this.source.getBoundingClientRect();
    const edges = [this.header.getBoundingClientRect().bottom, innerHeight];
    this.overview.frame(...edges.map((y) => Math.min(Math.max((y - top) / height, 0), 1)));
  }

  stops() {
    const { marks, numbers } = this;
    const tests = {
      missed: (line) => marks.counts.get(line) === 0,
      ran: (line) => marks.counts.get(line) > 0,
      changed: (line) => marks.changed.has(line),
      fresh: (line) => freshness(marks.ranAt.get(line), this.data.now) !== "",
    };
    if (this.goal.value !== "misses") return marks.stretches(numbers, tests[this.goal.value]);
    const partly = numbers.filter((line) => marks.kindOf(line) === "partly");
    return marks
      .stretches(numbers, tests.missed)
      .concat(partly)
      .sort((a, b) => a - b);
  }

  drawPosition() {
    const stops = this.stops();
    const at = stops.indexOf(this.selected);
    update(
      this.position,
      at < 0
        ? stops.length
          ? several(stops.length, "place")
          : "none"
        : `${at + 1} of ${figure(stops.length)}`,
    );
  }

  drawPanel(isNewLine = false) {
    this.panel.hidden = !this.selected;
    if (!this.selected) return;
    if (this.marks.counts.get(this.selected) > 0) this.onWindowsNeeded(isNewLine);
    update(this.facts, lineDetails(this.marks, this.selected, this.windows));
  }

  rowOf(line) {
    const block = this.blocks[Math.floor(this.indexOf.get(line) / BLOCK)];
    this.drawBlock(block);
    return block?.children[this.indexOf.get(line) % BLOCK];
  }

  // The first line that is at least this many pixels below the header.
  lineAt(depth) {
    const y = this.header.getBoundingClientRect().bottom + depth;
    const isBelow = (element) => element.getBoundingClientRect().bottom > y;
    const block = this.blocks.find(isBelow);
    this.drawBlock(block);
    return block ? block.lines.at([...block.children].findIndex(isBelow)) : 0;
  }

  isInSight(row) {
    const { top, bottom } = row.getBoundingClientRect();
    return (
      top >= this.header.getBoundingClientRect().bottom &&
      bottom <= innerHeight - this.panel.offsetHeight
    );
  }

  // The selected line, unless the user has scrolled away from it.
  current() {
    return this.selected && this.isInSight(this.rowOf(this.selected))
      ? this.selected
      : this.lineAt(0) - 0.5;
  }

  step(direction) {
    if (!this.file) return;
    const [stops, from] = [this.stops(), this.current()];
    const found =
      direction > 0
        ? (stops.find((line) => line > from) ?? stops[0])
        : (stops.findLast((line) => line < from) ?? stops.at(-1));
    if (found) this.select(found, "center");
  }

  move(direction) {
    if (!this.file) return;
    const from = this.current();
    const line = Number.isInteger(from)
      ? this.numbers[this.indexOf.get(from) + direction]
      : from + 0.5;
    if (line) this.select(line, "nearest");
  }

  select(line, scroll) {
    const before = this.selected;
    this.selected = this.file && this.indexOf.has(line) ? line : 0;
    if (!this.file) return;
    for (const one of [before, this.selected])
      if (this.indexOf.has(one)) this.drawRow(this.rowOf(one), one);
    place.set({}, this.selected ? `#L${line}` : location.pathname + location.search);
    this.drawPanel(true);
    this.drawPosition();
    if (!this.selected || !scroll) return;
    const row = this.rowOf(line);
    // The blocks beside it take their true height now, so that it stays where it is put.
    const at = this.blocks.indexOf(row.parentNode);
    for (const block of this.blocks.slice(Math.max(at - 1, 0), at + 2)) {
      this.drawBlock(block);
      block.classList.add("laid-out");
    }
    row.style.scrollMargin = `${this.header.offsetHeight + 4}px 0 ${this.panel.offsetHeight + 4}px`;
    row.scrollIntoView({ block: scroll });
    // A screen reader says the line that has the focus. The buttons keep it, to be pressed again.
    if (document.activeElement.matches("button") || this.jump.isBrowsed) return;
    row.tabIndex = -1;
    row.focus({ preventScroll: true });
  }

  followHash() {
    this.select(Number(location.hash.match(/^#L(\d+)$/)?.[1]), "center");
  }

  click(event) {
    const row = event.target.closest(".row");
    if (!row || event.ctrlKey || event.metaKey || event.shiftKey || !getSelection().isCollapsed)
      return;
    event.preventDefault();
    const line = Number(row.id.slice(1));
    this.select(line === this.selected ? 0 : line);
  }

  // A long list is slow to lay out, so it is filled only when the user comes to it.
  listFunctions() {
    const option = (one) =>
      h("option", { value: one.head }, `${one.calls ? "" : "✗ "}${shorten(one.name)}`);
    const { functions } = this.marks;
    update(
      this.jump,
      h("option", { value: "" }, several(functions.length, "function")),
      functions.map(option),
    );
  }

  jumpToFunction() {
    this.select(Number(this.jump.value), "center");
  }

  // Arrows and letters go from function to function, so the list keeps the focus until Enter.
  browseFunctions(event) {
    const isDone = this.jump.isBrowsed && ["Enter", "Escape"].includes(event.key);
    this.jump.isBrowsed = !isDone && ![" ", "Enter"].includes(event.key);
    if (!isDone) return;
    event.preventDefault();
    event.stopPropagation();
    this.source.focus({ preventScroll: true });
  }
}
