// What there is to say of each line of one file, apart from how it is drawn.

const [TRUE, FALSE, JUMP, EXIT] = [1, 2, 3, 4];
const LONGEST_CONDITION = 60;

// The rows of a flat table, by the line that each starts with.
function byLine(flat, width) {
  const rows = new Map();
  for (let at = 0; at < flat.length; at += width) {
    if (!rows.has(flat[at])) rows.set(flat[at], []);
    rows.get(flat[at]).push(flat.slice(at + 1, at + width));
  }
  return rows;
}

function asMap(pairs) {
  const map = new Map();
  for (let at = 0; at < pairs.length; at += 2) map.set(pairs[at], pairs[at + 1]);
  return map;
}

const shorten = (text) =>
  text.length > LONGEST_CONDITION ? `${text.slice(0, LONGEST_CONDITION - 1)}…` : text;

class Marks {
  constructor(file, texts) {
    this.texts = texts;
    this.isCounted = file.isCounted;
    this.counts = asMap(file.lines);
    this.ranAt = asMap(file.ranAt ?? []);
    this.branches = byLine(file.branches, 5);
    this.conditions = byLine(file.conditions, 4);
    this.unknown = new Set(file.unknown);
    this.changed = new Set(file.change?.lines);
    this.functions = file.functions.map(asFunction);
    // The functions and instances that never ran, where the lines do not show it.
    this.idle = new Map();
    for (const one of this.functions) {
      const own = one.instances.length ? one.instances : [[one.name, one.calls]];
      const names = own.filter(([, calls]) => calls === 0).map(([name]) => name);
      if (names.length && this.counts.get(one.line) !== 0) {
        this.idle.set(one.head, [...(this.idle.get(one.head) ?? []), ...names]);
      }
    }
  }

  // The lines to draw. Without the text, those are the lines that have counts.
  numbers() {
    const known = [this.counts, this.branches, this.conditions, this.unknown].flatMap((one) => [
      ...one.keys(),
    ]);
    const beyond = [...new Set(known.filter((line) => line > this.texts.length))].sort(
      (a, b) => a - b,
    );
    return this.texts.map((_, index) => index + 1).concat(beyond);
  }

  // One of "missed", "partly", "ran", "unknown", or "" for a line with no code.
  kindOf(line) {
    const count = this.counts.get(line);
    if (count === 0) return "missed";
    if (this.unknown.has(line)) return "unknown";
    const lacks =
      this.branches.get(line)?.some(([taken]) => !taken) ||
      this.conditions.get(line)?.some((one) => !one[2]);
    return lacks || this.idle.has(line) ? "partly" : count ? "ran" : "";
  }

  countText(count) {
    return count && !this.isCounted ? "ran" : figure(count);
  }

  // The innermost function that has the line.
  functionAt(line) {
    return this.functions.findLast((one) => one.head <= line && line <= one.lastLine);
  }

  // Each arm of the line's branches: its `count`, its `name`, the `code` that this is about, and
  // `which` branch it is of, where nothing else tells.
  armsOf(line) {
    const [rows, text] = [this.branches.get(line) ?? [], this.texts[line - 1] ?? ""];
    const inMacros = new Map();
    return rows.map(([count, kind, first, last], at) => {
      if (kind === EXIT) return { count, name: "leaves the function" };
      if (kind === JUMP && first === line)
        return { count, which: `branch ${at + 1}`, name: "within the line" };
      if (kind === JUMP && first) {
        const label = this.texts[first - 1]?.match(/^\s*(case\b.*?|default\s*)(?<!:):(?!:)/)?.[1];
        return { count, code: label, name: `to line ${first}` };
      }
      if (kind !== TRUE && kind !== FALSE)
        return { count, which: `branch ${at + 1}`, name: "taken" };
      const isPartner = (row, other) => row?.[1] === other && row[2] === first && row[3] === last;
      const isPaired =
        kind === TRUE ? isPartner(rows[at + 1], FALSE) : isPartner(rows[at - 1], TRUE);
      const name = kind === TRUE ? "true" : "false";
      if (!text) return { count, name };
      if (!last) {
        const number = (inMacros.get(first) ?? 0) + (kind === TRUE || !isPaired);
        inMacros.set(first, number);
        return {
          count,
          code: text.slice(first - 1).match(/^\w*/)[0],
          which: `condition ${number}`,
          name,
        };
      }
      const code = shorten(text.slice(first - 1, last - 1).trim());
      if (/^(case|default)\b/.test(code))
        return {
          count,
          code: code.replace(/:$/, ""),
          name: kind === TRUE ? "taken" : "passed over",
        };
      if (isPaired && /\bswitch\s*\(\s*$/.test(text.slice(0, first - 1))) {
        // Versions of clang disagree on which arm is the missing `default`, so the cases tell.
        const [other, cases] = [rows[kind === TRUE ? at + 1 : at - 1][0], this.casesTaken(line)];
        const isCase = count === other ? kind === TRUE : count === cases;
        if (count === cases || other === cases)
          return { count, code, name: isCase ? "among the cases" : "outside the cases" };
      }
      return { count, code, name };
    });
  }

  // How often the cases of the switch on this line were taken. An inner switch's stand further right.
  casesTaken(line) {
    const indent = (number) => this.texts[number - 1].search(/\S/);
    let [sum, column] = [0, null];
    for (let at = line + 1; at <= this.texts.length; at++) {
      const text = this.texts[at - 1];
      if (text[indent(at)] === "}" && indent(at) <= indent(line)) break;
      for (const [count, kind, first] of this.branches.get(at) ?? []) {
        if (
          kind === TRUE &&
          text.startsWith("case", first - 1) &&
          (column ??= indent(at)) === indent(at)
        )
          sum += count;
      }
    }
    return sum;
  }

  // The first line of each stretch of lines that pass a test. A line with no code does not end one.
  stretches(numbers, passes) {
    const starts = [];
    let isInside = false;
    for (const line of numbers) {
      if (passes(line)) {
        if (!isInside) starts.push(line);
        isInside = true;
      } else if (this.counts.has(line) || this.unknown.has(line)) {
        isInside = false;
      }
    }
    return starts;
  }
}
