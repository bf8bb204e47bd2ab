// What the live page adds: the token, asking `serve` again and again, and the choice of processes.

const RETRY_SECONDS = 1;
// Beyond this, the page says that it waits for an answer, or that it reads only so often.
const SLOW_SECONDS = 3;
// The windows are read again after this many times what they took: for another line, or the same.
const [WINDOWS_SOON, WINDOWS_LATER] = [5, 400];
const CHOICES = {
  name: "All names",
  label: "All labels",
  build: "Current release",
  window: "All time",
};

function livePanels({ processes, attached, hot }, files) {
  const process = ([pid, name, labels, since]) =>
    h(
      "tr",
      null,
      h("td.number", null, String(pid)),
      h("td.name", null, name, labels && h("small", null, labels)),
      h("td.last.wide", null, `since ${moment(since)}`),
    );
  const rate = (calls) =>
    !calls ? "ran" : calls < 10 ? calls.toFixed(1) : figure(Math.round(calls));
  const hotOne = ([name, page, line, calls]) =>
    h(
      "tr",
      null,
      h("td.number", null, rate(calls)),
      h("td.rate", null, calls > 0 && bar([calls, hot[0][3]])),
      h(
        "td.name",
        null,
        h("a", { href: fileLink(page, line) }, name),
        h("small", null, files.get(page)?.name.replace(/.*\//, "")),
      ),
    );
  const panel = (id, title, about, rows, empty) =>
    h(
      "section.panel",
      { id },
      h("h2", null, title, " ", h("small", null, about)),
      h(
        "div.rows",
        null,
        rows.length ? h("table.list", null, h("tbody", null, rows)) : h("p.quiet", null, empty),
      ),
    );
  const shown =
    processes.length < attached
      ? `the first ${processes.length} of ${figure(attached)}`
      : figure(attached);
  return h(
    "div.panels",
    null,
    panel(
      "hot",
      "Hottest now",
      "calls a second",
      hot?.map(hotOne) ?? [],
      hot ? "No function has been called in the last seconds." : "Nothing has been measured yet.",
    ),
    panel(
      "processes",
      "Attached processes",
      shown,
      processes.map(process),
      "No attached process is running.",
    ),
  );
}

// The token of an address lasts as long as `serve`, and all tabs share it. One that is typed may be
// a lasting secret, so it stays in its tab.
const token = {
  value:
    attempt(
      () => sessionStorage.getItem("shmprof-token") ?? localStorage.getItem("shmprof-token"),
    ) ?? "",
  takeFromAddress() {
    const given = location.hash.match(/^#token=([\w-]+)$/)?.[1];
    if (!given) return false;
    token.value = given;
    attempt(() => sessionStorage.removeItem("shmprof-token"));
    attempt(() => localStorage.setItem("shmprof-token", given));
    place.set({}, location.pathname + location.search);
    return true;
  },
  takeTyped(text) {
    token.value = text.replace(/.*#token=|[^!-~]/g, "");
    attempt(() => sessionStorage.setItem("shmprof-token", token.value));
  },
};

class Live {
  // `path` is that of the page's data, under page/.
  constructor(page, path) {
    Object.assign(this, {
      page,
      path,
      serial: 0,
      withFunctions: false,
      isPaused: false,
      isAsking: false,
      isOpen: false,
      isWaiting: false,
      interval: 0,
    });
    const query = new URLSearchParams(location.search);
    this.choice = Object.fromEntries(
      Object.keys(CHOICES)
        .filter((key) => query.get(key))
        .map((key) => [key, query.get(key)]),
    );
    const select = (key) =>
      h("select", {
        id: `choose-${key}`,
        "aria-label": key === "build" ? "Release" : capital(key),
        onchange: (event) => this.go({ [key]: event.target.value }),
      });
    this.selects = Object.fromEntries(Object.keys(CHOICES).map((key) => [key, select(key)]));
    this.state = h("strong.state", { id: "state" }, "Connecting");
    this.record = h(
      "button.record",
      { id: "record", disabled: true, onclick: () => this.toggleRecording() },
      "Record",
    );
    this.pause = h("button", { id: "pause", onclick: () => this.togglePause() }, "Pause");
    this.trouble = h("p.remark.loss", { id: "trouble", role: "alert", hidden: true });
    const onkeydown = (event) =>
      event.key === "Enter" && (token.takeTyped(this.typed.value), this.restart());
    this.typed = h("input", {
      id: "token",
      type: "password",
      placeholder: "Token, then Enter",
      "aria-label": "Token",
      hidden: true,
      onkeydown,
    });
    const onfocusin = (event) =>
      event.target.matches("select") &&
      !event.relatedTarget?.matches("select") &&
      this.loadChoices();
    this.bar = h(
      "div.live",
      { onfocusin },
      this.state,
      h("div.group.choices", null, Object.values(this.selects)),
      h("div.group", null, this.pause, this.record),
    );
    (page.header ?? document.body).prepend(
      this.bar,
      h("div.troubles", null, this.trouble, this.typed),
    );

    page.onFunctionsNeeded = () =>
      this.withFunctions || ((this.withFunctions = true), this.restart());
    page.onWindowsNeeded = (isNewLine) => this.loadWindows(isNewLine);
    token.takeFromAddress();
    addEventListener("hashchange", () => token.takeFromAddress() && this.restart());
    addEventListener(
      "storage",
      ({ key, newValue }) =>
        key === "shmprof-token" && newValue && ((token.value = newValue), this.restart()),
    );
    addEventListener(
      "pageshow",
      ({ persisted }) => persisted && ((this.isToggling = false), this.loadChoices()),
    );
    document.addEventListener("visibilitychange", () => this.poll());
    this.withFunctions = Boolean(page.needsFunctions);
    this.drawChoices({});
    this.poll();
  }

  async ask(path, query, method = "GET") {
    const options = { method, headers: { Authorization: `Bearer ${token.value}` } };
    const response = await fetch(`page/${path}?${new URLSearchParams(query)}`, options).catch(
      () => {
        throw new Error("`shmprof serve` does not answer. This page goes on when it is back.");
      },
    );
    const answer = await response.json().catch(() => ({
      error: `\`shmprof serve\` has failed with status ${response.status}. See its log.`,
    }));
    if (!answer.error) return answer;
    const away = "The daemon does not answer. This page goes on when it is back. ";
    const text = (response.status === 503 ? away : "") + capital(answer.error);
    throw Object.assign(new Error(text), { status: response.status });
  }

  restart() {
    this.serial = 0;
    this.isStale = this.isAsking;
    this.poll(true);
  }

  // There is at most one request or one timer at a time, and neither while nobody can see the page.
  async poll(evenIfPaused = false) {
    clearTimeout(this.timer);
    if (this.isAsking || document.hidden || (this.isPaused && !evenIfPaused)) return;
    this.isAsking = true;
    let due = null;
    const slow = setTimeout(() => ((this.isWaiting = true), this.drawState()), 1000 * SLOW_SECONDS);
    try {
      const more = { since: this.serial, ...(this.withFunctions ? { functions: 1 } : {}) };
      const data = await this.ask(this.path, { ...this.choice, ...more });
      if (!this.isStale) {
        // The time that drawing takes is part of the wait.
        due = performance.now() + 1000 * data.wait + 5;
        if (this.isOpen && !data.isOpen) this.page.windows = undefined;
        [this.serial, this.isOpen, this.interval] = [data.serial, data.isOpen, data.interval];
        this.error = null;
        this.page.show(data);
        if (data.sources !== this.sources || this.record.disabled) this.loadChoices();
        this.sources = data.sources;
      }
    } catch (error) {
      this.error = error;
      if (error.status === 404) this.isOpen = false;
      due = error.status === 401 ? null : performance.now() + 1000 * RETRY_SECONDS;
    }
    clearTimeout(slow);
    this.isAsking = this.isWaiting = false;
    this.report(this.error);
    if (this.isStale) this.restart();
    else if (due !== null) this.timer = setTimeout(() => this.poll(), due - performance.now());
  }

  report(error) {
    this.error = error;
    this.trouble.hidden = !error;
    update(this.trouble, error && withCode(error.message));
    this.typed.hidden = error?.status !== 401;
    this.drawState();
  }

  drawState() {
    const [kind] = Object.entries({
      offline: this.error,
      waiting: this.isWaiting,
      paused: this.isPaused,
      connecting: !this.page.data,
      recording: this.isOpen,
      window: this.choice.window,
      live: true,
    }).find(([, holds]) => holds);
    const isSeldom = ["live", "recording"].includes(kind) && this.interval > SLOW_SECONDS;
    document.body.classList.toggle("stale", ["offline", "waiting"].includes(kind));
    document.body.classList.toggle("past", Boolean(this.choice.window) && !this.isOpen);
    this.state.className = `state is-${kind}`;
    update(
      this.state,
      capital(kind),
      isSeldom && h("small", null, ` every ${Math.round(this.interval)} s`),
    );
    update(this.record, this.isOpen ? "Stop" : "Record");
    update(this.pause, this.isPaused ? "Resume" : "Pause");
  }

  togglePause() {
    this.isPaused = !this.isPaused;
    this.drawState();
    this.poll();
  }

  go(changes) {
    const query = new URLSearchParams(
      Object.entries({ ...this.choice, ...changes }).filter(([, value]) => value),
    );
    location.assign(`${location.pathname}${String(query) && `?${query}`}${location.hash}`);
  }

  async toggleRecording() {
    if (this.isToggling) return;
    this.isToggling = true;
    try {
      const answer = await this.ask(this.isOpen ? "stop" : "record", this.choice, "POST");
      if (answer.window) return this.go({ window: answer.window });
      this.restart();
    } catch (error) {
      this.report(error);
    }
    await this.loadChoices();
    this.isToggling = false;
  }

  async loadChoices() {
    const choices = await this.ask("choices", {}).catch(() => null);
    if (!choices) return;
    this.record.disabled = false;
    this.drawChoices(choices);
  }

  drawChoices(choices) {
    for (const [key, select] of Object.entries(this.selects)) {
      const [chosen, options] = [
        this.choice[key] ?? "",
        [["", CHOICES[key]], ...(choices[key] ?? [])],
      ];
      if (!options.some(([value]) => value === chosen)) options.push([chosen, chosen]);
      update(
        select,
        options.map(([value, title]) => h("option", { value }, title)),
      );
      select.value = chosen;
      select.hidden = options.length === 1 && key === "label";
    }
  }

  // Windows are stopped and forgotten while the page is open, so no answer holds for long.
  async loadWindows(isNewLine) {
    const [{ page, lastWindows }, start] = [this, performance.now()];
    const factor = isNewLine ? WINDOWS_SOON : WINDOWS_LATER;
    const isRecent = page.windows && start < lastWindows.end + factor * lastWindows.took;
    if (this.isAskingWindows || isRecent) return;
    this.isAskingWindows = true;
    page.windows ??= null;
    const found = await this.ask(`windows/${this.path}`, this.choice).catch(() => undefined);
    this.lastWindows = { end: performance.now(), took: performance.now() - start };
    if (found) page.showWindows(found);
    else page.windows = undefined;
    this.isAskingWindows = false;
  }
}
