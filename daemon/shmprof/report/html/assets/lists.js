// The rows of the first page as data: folders with their subtotals, functions, and their orders.

function addTotals(entries) {
  const totals = TOTALS.map(() => [0, 0]);
  let [unknownLines, ranAt] = [0, 0];
  for (const entry of entries) {
    entry.totals.forEach(([hit, found], at) => {
      totals[at][0] += hit;
      totals[at][1] += found;
    });
    unknownLines += entry.unknownLines;
    ranAt = Math.max(ranAt, entry.ranAt ?? 0);
  }
  return { totals, unknownLines, ranAt };
}

// The deepest folder that has all these files, with its slash.
function commonFolder(files) {
  let folder = files[0]?.name.replace(/[^/]*$/, "") ?? "";
  for (const { name } of files) {
    while (!name.startsWith(folder)) folder = folder.replace(/[^/]*\/$/, "");
  }
  return folder;
}

// A folder that holds only another is shown as one with it.
function childrenOf(folder, files) {
  const [folders, own] = [new Map(), []];
  for (const file of files) {
    const end = file.name.indexOf("/", folder.length);
    const key = file.name.slice(0, end + 1);
    if (end < 0) own.push(file);
    else if (folders.has(key)) folders.get(key).push(file);
    else folders.set(key, [file]);
  }
  const asFolder = (inside) => ({
    name: commonFolder(inside),
    size: inside.length,
    ...addTotals(inside),
  });
  return [...[...folders.values()].map(asFolder), ...own];
}

// A column has a title, a key to sort by, whether it sorts upwards at first, and a style. A row
// whose key is null comes last in either order.
const shareKey =
  (at) =>
  ({ totals }) =>
    totals[at][1] ? totals[at][0] / totals[at][1] : null;
const FILE_COLUMNS = {
  name: ["Name", (one) => (one.totals[0][1] ? `${one.size ? 0 : 1}${one.name}` : null), true, ""],
  missed: ["Missed", ({ totals: [[hit, found]] }) => (found ? found - hit : null), false, "number"],
  lines: ["Lines", shareKey(0), true, "number"],
  functions: ["Functions", shareKey(1), true, "number.wide"],
  branches: ["Branches", shareKey(2), true, "number.wide"],
  conditions: ["MC/DC", shareKey(3), true, "number.wide"],
};
const FUNCTION_COLUMNS = {
  name: ["Function", (one) => one.name, true, ""],
  where: ["Where", (one) => `${one.file.name} ${String(one.line).padStart(10, "0")}`, true, "wide"],
  calls: [
    "Calls",
    ({ calls }) => (calls === RAN ? 0.5 : calls === UNKNOWN ? 0.25 : calls),
    false,
    "number",
  ],
  last: ["Last run", (one) => one.stamp, false, "wide"],
};

function sorted(items, key, isUp) {
  const sign = isUp ? 1 : -1;
  const compare = ([a], [b]) =>
    a === b ? 0 : a === null ? 1 : b === null ? -1 : a < b ? -sign : sign;
  return items
    .map((item) => [key(item), item])
    .sort(compare)
    .map(([, item]) => item);
}

function functionsOf(file) {
  file.listed ??= (file.functions ?? []).map(asFunction).map((one) => {
    const names = one.instances.length ? one.instances.map(([name]) => name).join(" ") : one.name;
    return Object.assign(one, { file, text: `${names} ${file.name}`.toLowerCase() });
  });
  return file.listed;
}
