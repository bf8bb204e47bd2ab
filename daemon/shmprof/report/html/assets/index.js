// The first page: folders, files and functions. The address holds the view, the folder, the search
// and the order, so that a link or Back leads to the same list.

const ROWS_AT_A_TIME = 100;

class IndexPage {
  constructor(main) {
    this.files = new Map();
    this.data = null;
    this.shown = place.get().shown ?? ROWS_AT_A_TIME;
    // The live page sets this, and is told when it has to ask for the functions too.
    this.onFunctionsNeeded = () => {};
    const label = "Search files and functions";
    const oninput = () => this.choose({ q: this.search.value });
    const onchange = () => this.choose({ ran: this.onlyRan.checked ? "1" : "0" });
    this.search = h("input", {
      id: "search",
      type: "search",
      placeholder: "Search",
      "aria-label": label,
      "aria-keyshortcuts": "/",
      oninput,
    });
    this.onlyRan = h("input", { id: "only-ran", type: "checkbox", onchange });
    this.top = h("header");
    this.tabs = h("nav.tabs", { "aria-label": "Lists" });
    this.list = h("div", {
      id: "list",
      onclick: (event) => this.sortBy(event.target.closest("[data-sort]")),
    });
    this.more = h("button.more", { id: "more", hidden: true, onclick: () => this.showMore() });
    this.closing = h("p.quiet", { id: "closing" });
    this.tools = h(
      "div.tools",
      null,
      this.tabs,
      this.search,
      h("label", null, this.onlyRan, "Only what ran"),
    );
    this.body = h("div", { hidden: true }, this.tools, this.list, this.more, this.closing);
    main.append(this.top, this.body);

    const isNear = ([entry]) => entry.isIntersecting && this.showMore();
    this.watcher = new IntersectionObserver(isNear, { rootMargin: "600px" });
    this.watcher.observe(this.more);
    addEventListener("popstate", () => this.arrive());
    bindKeys({ "/": () => this.search.focus() });
  }

  get state() {
    const given = new URLSearchParams(location.hash.slice(1));
    const usualView = this.data?.listing ? "functions" : "folders";
    const view =
      ["folders", "files", "functions"].find((one) => one === given.get("view")) ?? usualView;
    const columns = view === "functions" ? FUNCTION_COLUMNS : FILE_COLUMNS;
    const usualSort =
      view === "functions" && !this.data?.listing
        ? "calls"
        : view === "functions"
          ? "where"
          : "name";
    const sort = Object.hasOwn(columns, given.get("sort")) ? given.get("sort") : usualSort;
    return {
      view,
      columns,
      sort,
      isUp: given.has("order") ? given.get("order") === "up" : columns[sort][2],
      folder: given.get("in") ?? this.home,
      query: given.get("q") ?? "",
      onlyRan: given.has("ran")
        ? given.get("ran") === "1"
        : IS_LIVE && Boolean(this.data?.heading.isWindow),
    };
  }

  get needsFunctions() {
    const { view, query } = this.state;
    return view === "functions" || query !== "";
  }

  hashWith(changes) {
    const given = new URLSearchParams(location.hash.slice(1));
    for (const [key, value] of Object.entries(changes)) {
      if (value === null || (value === "" && key !== "in")) given.delete(key);
      else given.set(key, value);
    }
    return `#${given}`;
  }

  choose(changes) {
    this.shown = ROWS_AT_A_TIME;
    place.set({ shown: this.shown }, this.hashWith(changes));
    this.draw();
  }

  sortBy(button) {
    if (!button) return;
    const [{ sort, isUp, columns }, wanted] = [this.state, button.dataset.sort];
    this.choose({
      sort: wanted,
      order: (wanted === sort ? !isUp : columns[wanted][2]) ? "up" : "down",
    });
  }

  showMore() {
    if (this.more.hidden) return;
    this.shown += Math.max(ROWS_AT_A_TIME, this.shown >> 1);
    place.set({ shown: this.shown });
    this.draw();
    // An observer reports only changes, and the end may still be in view, so ask it afresh.
    this.watcher.unobserve(this.more);
    this.watcher.observe(this.more);
  }

  // After a link within the page, Back or Forward.
  arrive() {
    if (!this.data) return;
    const { shown = ROWS_AT_A_TIME, scroll } = place.get();
    this.shown = shown;
    this.search.value = this.state.query;
    this.draw();
    if (scroll !== undefined) scrollTo(0, scroll);
    else if (this.body.getBoundingClientRect().top < 0) scrollTo(0, 0);
  }

  // The live page gives it only the files that have changed, unless `isWhole`.
  show(data) {
    const isFirst = !this.data;
    this.data = data;
    if (data.isWhole) this.files.clear();
    for (const file of data.files) this.files.set(file.page, file);
    if (isFirst || data.isWhole) this.home = commonFolder([...this.files.values()]);
    document.title = `${IS_LIVE ? "Live coverage" : "Coverage"} of ${data.heading.project || "nothing yet"}`;
    document.body.classList.toggle("of-window", data.heading.isWindow);
    if (!isFirst) return this.draw();
    this.arrive();
    place.follow(() => ({ scroll: scrollY }));
  }

  draw() {
    if (!this.data) return;
    const [state, { heading, listing, change, problem }] = [this.state, this.data];
    const every = [...this.files.values()];
    const inside = every.filter((file) => file.name.startsWith(state.folder));
    const link = (folder) => this.hashWith({ in: folder });
    update(
      this.top,
      h("h1", null, crumbs(heading.project, state.folder === "/" ? "" : state.folder, link)),
      h("p.quiet", { id: "period" }, every.length > 0 && heading.period),
      h("div", null, problemLine(problem), remarks(heading, 5)),
      h("div", null, change && changeSection(change)),
      h("div", null, every.length > 0 && cards(addTotals(inside))),
      IS_LIVE && livePanels(this.data, this.files),
    );
    this.body.hidden = !every.length;
    this.onlyRan.checked = state.onlyRan;
    if (this.needsFunctions) this.onFunctionsNeeded();
    this.drawList(state, inside);
    update(this.closing, state.view === "functions" && listing?.closing.join(" "));
  }

  drawList(state, inside) {
    const { view, folder, onlyRan } = state;
    const words = state.query.toLowerCase().split(/\s+/).filter(Boolean);
    const fits = (text) => words.every((word) => text.includes(word));
    const hasRun = ({ totals }) => !onlyRan || totals[0][0] > 0;
    const files = inside.filter((file) => hasRun(file) && fits(file.name.toLowerCase()));
    const isWanted = (one) => (!onlyRan || one.calls > 0 || one.calls === RAN) && fits(one.text);
    const isCounted = this.needsFunctions || this.data.listing;
    const functions = isCounted ? inside.flatMap(functionsOf).filter(isWanted) : [];
    const functionCount = isCounted
      ? functions.length
      : addTotals(inside).totals[1][onlyRan ? 0 : 1];

    const tab = (name, title, count) => {
      const isOtherTable = (name === "functions") !== (view === "functions");
      const href = this.hashWith({
        view: name,
        ...(isOtherTable ? { sort: null, order: null } : {}),
      });
      const attributes = { id: `to-${name}`, href, "aria-current": name === view && "page" };
      return h("a", attributes, title, count !== null && [" ", h("small", null, figure(count))]);
    };
    update(
      this.tabs,
      tab("folders", "Folders", null),
      tab("files", "Files", files.length),
      tab("functions", this.data.listing?.title ?? "Functions", functionCount),
    );

    const totals = addTotals(this.files.values()).totals;
    const isUsed = (key) =>
      view === "functions" ||
      !TOTALS.includes(key) ||
      key === "lines" ||
      totals[TOTALS.indexOf(key)][1] > 0;
    const keys = Object.keys(state.columns).filter(isUsed);
    const rows = new Rows(folder, this.data.now, (changes) => this.hashWith(changes));
    const isTree = view === "folders" && !words.length;
    const items =
      view === "functions" ? functions : isTree ? childrenOf(folder, inside).filter(hasRun) : files;
    const row = (one) => (view === "functions" ? rows.ofFunction(one) : rows.ofFile(one, keys));
    const shown = sorted(items, state.columns[state.sort][1], state.isUp)
      .slice(0, this.shown)
      .map(row);
    const head = keys.map((key) => {
      const order = key === state.sort && (state.isUp ? "ascending" : "descending");
      const [title, , , style] = state.columns[key];
      return h(
        `th.${style}`,
        { scope: "col", "aria-sort": order },
        h("button", { "data-sort": key }, title),
      );
    });
    const other = view !== "functions" && words.length > 0 && functions.length > 0;
    update(
      this.list,
      h(
        "table.list",
        { id: view === "functions" ? "functions" : "files", hidden: other && !shown.length },
        h("thead", null, h("tr", null, head)),
        h("tbody", null, shown),
      ),
      h(
        "div",
        null,
        !shown.length &&
          !other &&
          h(
            "p.quiet.empty",
            null,
            words.length
              ? "Nothing matches this search."
              : onlyRan
                ? "Nothing has run here."
                : "There is nothing to list here.",
          ),
      ),
      other && rows.alsoFound(functions),
    );
    this.more.hidden = items.length <= this.shown;
    this.more.textContent = `Show more (${figure(items.length - this.shown)} are left)`;
  }
}
