// The figures, links and pieces that all pages share.

const EMBEDDED = JSON.parse(document.getElementById("data").textContent);
const IS_LIVE = EMBEDDED === null;
const TOTALS = ["lines", "functions", "branches", "conditions"];
// In the place of a function's calls.
const [RAN, UNKNOWN] = [-1, -2];
// For how many milliseconds something has just run, and for how many it has run of late.
const [FRESH, RECENT] = [3000, 15000];

const NUMBERS = new Intl.NumberFormat("en-US");
const SHORT_NUMBERS = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});
const figure = (number) => NUMBERS.format(number);
const several = (number, one, many = `${one}s`) => `${figure(number)} ${number === 1 ? one : many}`;
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const callsText = (calls) =>
  calls === RAN ? "ran" : calls === UNKNOWN ? "unknown" : figure(calls);

// Rounded down, as in a terminal, so that only all is 100%.
const percent = ([hit, found]) =>
  found ? `${(Math.floor((1000 * hit) / found) / 10).toFixed(1)}%` : "-";
const grade = ([hit, found]) =>
  !found ? "" : hit >= 0.9 * found ? "good" : hit >= 0.5 * found ? "fair" : "poor";

function moment(milliseconds) {
  const offset = new Date(milliseconds).getTimezoneOffset() * 60000;
  return new Date(milliseconds - offset).toISOString().slice(0, -5).replace("T", " ");
}

// A stamp is twice the milliseconds, plus one if it is only a bound.
function lastRun(stamp) {
  if (!stamp) return "never";
  return stamp % 2 ? `unknown, before ${moment(stamp / 2 + 1000)}` : moment(stamp / 2);
}

function freshness(ranAt, now) {
  if (!ranAt) return "";
  return now - ranAt < FRESH ? "fresh" : now - ranAt < RECENT ? "recent" : "";
}

function pulse(level) {
  const label = level === "fresh" ? "has just run" : "has run of late";
  return (
    level &&
    h(`span.pulse.${level}`, { role: "img", "aria-label": label }, level === "fresh" ? "●" : "○")
  );
}

function asFunction([name, head, line, lastLine, calls, stamp, instances = []]) {
  return { name, head, line, lastLine, calls, stamp, instances };
}

// The live page's choice of processes is the query, which every link passes on.
const fileLink = (page, line) => `${page}${location.search}${line ? `#L${line}` : ""}`;
const folderHash = (folder) => `#${new URLSearchParams({ in: folder })}`;
const indexLink = (hash) => `${IS_LIVE ? "./" : "index.html"}${location.search}${hash}`;

// The way from the project to a file or, if the name ends with a slash, to a folder.
function crumbs(project, name, link) {
  const parts = name.match(/\/?[^/]+\/?|\//g) ?? [];
  const steps = parts.map((part, at) => [part, parts.slice(0, at + 1).join("")]);
  return [[project || "shmprof", ""], ...steps].map(([text, folder], at) => [
    at > 0 && h("span.slash", { "aria-hidden": "true" }, "/"),
    at === parts.length
      ? h("span", null, text.replace(/(.)\/$/, "$1"))
      : h("a", { href: link(folder) }, text.replace(/(.)\/$/, "$1")),
  ]);
}

// Messages put commands between backquotes.
const withCode = (text) =>
  text.split(/`(.+?)`/).map((part, at) => (at % 2 ? h("code", null, part) : part));

// Failures and losses are always in sight, unless there are many. Notes are one click away.
function remarks(heading, mostInSight) {
  const line = ([kind, text]) =>
    h(`p.remark.${kind}`, null, h("strong", null, `${capital(kind)}: `), withCode(text));
  const grave = heading.remarks.filter(([kind]) => kind !== "note").slice(0, mostInSight);
  const rest = heading.remarks.filter((one) => !grave.includes(one));
  const words = {
    failed: ["failure"],
    loss: ["loss", "losses"],
    warning: ["warning"],
    note: ["note"],
  };
  const counts = Object.keys(words).map((kind) => [
    rest.filter(([own]) => own === kind).length,
    ...words[kind],
  ]);
  const summary = counts
    .filter(([count]) => count)
    .map((one) => several(...one))
    .join(", ");
  return [
    h("div", null, grave.map(line)),
    rest.length > 0 && h("details.remarks", null, h("summary", null, summary), rest.map(line)),
  ];
}

function problemLine(problem) {
  return (
    problem &&
    h(
      "p.remark.warning",
      { id: "problem" },
      h("strong", null, "Nothing to show: "),
      withCode(problem),
    )
  );
}

const bar = ([hit, found]) =>
  found > 0 && h("progress", { max: found, value: hit, "aria-hidden": "true" });

function shareCell(share, style = "") {
  return h(
    `td.share.${grade(share)}.${style}`,
    null,
    share[1] > 0 && h("small", null, `${figure(share[0])}/${figure(share[1])}`),
    bar(share),
    h("span", null, percent(share)),
  );
}

// A long name may break after a slash or a scope.
const breakable = (text) => text.split(/(?<=\/|::)/).map((part, at) => [at > 0 && h("wbr"), part]);
