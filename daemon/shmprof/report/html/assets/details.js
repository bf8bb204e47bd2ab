// The notes below a line, and the panel about the line that is selected.

const MOST_NOTED = 6;

const chip = (isMissed, ...parts) =>
  h(`span.chip.${isMissed ? "lacking" : ""}`, null, isMissed ? "✗ " : "", ...parts);

function armChip(marks, { count, code, which, name }) {
  const words = [
    which,
    !count && "never",
    name,
    count > 0 && marks.isCounted && several(count, "time"),
  ];
  return chip(!count, code && [h("code", null, code), " "], words.filter(Boolean).join(" "));
}

function conditionChips(marks, line, withAll) {
  const rows = (marks.conditions.get(line) ?? []).filter(([, , shown]) => withAll || !shown);
  return rows.map(([, number, shown]) =>
    chip(
      !shown,
      `MC/DC condition ${number + 1}: ${shown ? "decides" : "not shown to decide"} alone`,
    ),
  );
}

// What a line that ran has left undone, or `withAll` of its branches.
function notesOn(marks, line, withAll) {
  const idle = (marks.idle.get(line) ?? []).map((name) =>
    chip(true, h("code", null, name), " never ran"),
  );
  const arms = marks.armsOf(line).filter((arm) => withAll || !arm.count);
  const notes = [
    ...idle,
    ...arms.map((arm) => armChip(marks, arm)),
    ...conditionChips(marks, line, withAll),
  ];
  if (withAll || notes.length <= MOST_NOTED + 1) return notes;
  return [...notes.slice(0, MOST_NOTED), chip(false, `and ${notes.length - MOST_NOTED} more`)];
}

// `windows` is undefined if the counts came without any, and null while they are being asked for.
function lineDetails(marks, line, windows) {
  const fact = (id, title, ...parts) =>
    h("div", { id: `about-${id}` }, h("dt", null, title), h("dd", null, ...parts));
  const [count, own] = [marks.counts.get(line), marks.functionAt(line)];
  let outcome = marks.unknown.has(line) ? "may have run before the attach" : "has no count";
  if (count !== undefined)
    outcome = !count ? "did not run" : marks.isCounted ? `ran ${several(count, "time")}` : "ran";
  if (marks.changed.has(line)) outcome += ", and has changed";
  const branches = [
    ...marks.armsOf(line).map((arm) => armChip(marks, arm)),
    ...conditionChips(marks, line, true),
  ];
  const instance = ([name, calls]) =>
    chip(!calls, h("code", null, name), `: ${calls ? callsText(calls) : "never"}`);
  const calls = own && (own.calls > 0 ? `${several(own.calls, "call")}, ` : "");
  return [
    fact("line", `Line ${line}`, outcome),
    own &&
      fact(
        "function",
        "Function",
        h("code", null, own.name),
        `: ${calls}last run ${lastRun(own.stamp)}`,
      ),
    own?.instances.length > 0 && fact("instances", "Instances", own.instances.map(instance)),
    branches.length > 0 && fact("branches", "Branches", branches),
    count > 0 && windows !== undefined && fact("windows", "Ran in", windowsOf(line, windows)),
  ];
}

function windowsOf(line, windows) {
  if (windows === null) return "Reading the windows…";
  const names = (windows.groups[windows.lines[line]] ?? []).map((number) => windows.names[number]);
  if (!names.length) return "none of the stopped windows";
  const count = names.filter((name) => name !== null).length;
  const chips = names.map((name) =>
    chip(false, name === null ? "a set-up that tests share" : h("code", null, name)),
  );
  return [count > MOST_NOTED && h("div", null, `${figure(count)} tests or other windows`), chips];
}
