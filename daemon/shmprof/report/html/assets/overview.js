// The strip that stands for a whole file. Each kind of tick has a height of its own, so the colours
// are not needed. The keys lead to the same places, so a screen reader is spared it.

const OVERVIEW_STEPS = 400;
const CLICK_MARGIN = 6; // in pixels

class Overview {
  // `stops` gives the lines that the user is looking for, and `goTo` goes to one.
  constructor(stops, goTo) {
    this.ticks = h("div.overview", {
      onclick: (event) => goTo(this.lineAt(event.clientX, stops())),
    });
    this.thumb = h("div.thumb");
    this.element = h("div.map", { "aria-hidden": "true" }, this.ticks, this.thumb);
  }

  draw(marks, numbers, now) {
    this.numbers = numbers;
    const steps = Math.min(OVERVIEW_STEPS, numbers.length);
    const found = Object.fromEntries(
      ["ran", "partly", "missed", "changed", "fresh"].map((kind) => [kind, new Set()]),
    );
    numbers.forEach((line, index) => {
      const step = Math.floor((index * steps) / numbers.length);
      found[marks.kindOf(line)]?.add(step);
      if (marks.counts.get(line)) found.ran.add(step);
      if (marks.changed.has(line)) found.changed.add(step);
      if (freshness(marks.ranAt.get(line), now) === "fresh") found.fresh.add(step);
    });
    const ticks = [];
    for (const [kind, own] of Object.entries(found)) {
      for (const step of own) {
        if (own.has(step - 1)) continue;
        let end = step;
        while (own.has(end)) end++;
        ticks.push(stretch(h(`i.at-${kind}`), step / steps, end / steps));
      }
    }
    this.ticks.replaceChildren(...ticks);
  }

  // Marks the part of the file that is in sight.
  frame(from, to) {
    stretch(this.thumb, from, to);
  }

  // A tick is narrow, so a click near a stop leads to it.
  lineAt(x, stops) {
    const [{ left, width }, { numbers }] = [this.ticks.getBoundingClientRect(), this];
    const at = (offset) =>
      numbers[
        Math.min(
          Math.max(Math.floor(((x + offset - left) / width) * numbers.length), 0),
          numbers.length - 1,
        )
      ];
    const [first, line, last] = [at(-CLICK_MARGIN), at(0), at(CLICK_MARGIN)];
    const near = stops.filter((stop) => first <= stop && stop <= last);
    return near.sort((a, b) => Math.abs(a - line) - Math.abs(b - line))[0] ?? line;
  }
}

// `from` and `to` are shares of the strip's width.
function stretch(element, from, to) {
  Object.assign(element.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
  return element;
}
