"""
SQL that sums a store's tables, for ClickHouse and DuckDB. Users' text becomes literals.

The queries are the templates in sql/. They follow these rules.

Across builds, a function is identified by its `project_path` and `identity`, wherever a release was
built or deployed. One that ran before it was edited counts as having run. Outside git, a project
starts at the directory that a binary's files have in common, so a release that changes that
directory looks like other code.

A row with no map is matched by its name and by the base name of its file, if it has one. It counts
for every function that it could be, so `never-run` may then list too few. `hottest` and `changed`
add such namesakes up by `path` and by `file`, and leave their `project_path` empty.

`last_run` is in UTC, and is as precise as the pushes are frequent. It is null for a function that
never ran, and for marks, which record only that code has run. Marks are pushed once for each host
and series. So `never-run` leaves out a function that has ever been marked, and all functions of a
build whose first deltas have expired. With --since, the other queries show only first runs.

`never-run` lists what `report --never-run` does for a `pull` of the whole store, with the same
times, and the longest idle first. It gives no lines of code. It reads all days, also with --since,
and lists nothing if there has been no push since then. A template is listed once, and only if none
of its instances ran. Dependencies are left out.

Without --new, `never-run` lists current functions. Among the processes of one name, the current
version of a file is that of the build which first attached last. A binary that has an older version
of any file is not current, and nor are the Python files that were deployed with an older version,
in its directory and under its labels.

`changed` lists the functions that were `added` or `removed`, have `started` or `stopped` running,
or are `hotter` or `colder`. A release is a value of the label `release`, or of the one that --by
names.

ClickHouse reads S3 with s3() and the server's own credentials, at $AWS_ENDPOINT_URL if that is set.
To spread the work, change `s3(` to `s3Cluster('CLUSTER', ` in the printed query.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import resources
from string import Template
from urllib.parse import quote

from shmprof.fleet import keys
from shmprof.fleet.choice import Choice, undivided
from shmprof.fleet.place import Place
from shmprof.protocol.errors import ShmprofError

ENGINES = ("clickhouse", "duckdb")
QUERIES = ("hottest", "never-run", "changed", *keys.TABLES)

# Types go by ClickHouse's names. Each has its name in DuckDB, and its value where a file lacks it.
_TIME, _LABELS = "DateTime64(3)", "Map(String, String)"
_IN_DUCKDB = {
    "String": ("VARCHAR", "''"),
    "Int32": ("INTEGER", "'0'"),
    "Int64": ("BIGINT", "'0'"),
    "Bool": ("BOOLEAN", "'false'"),
    _TIME: ("TIMESTAMPTZ", "NULL"),
    _LABELS: ("MAP(VARCHAR, VARCHAR)", "NULL"),
}
_ORIGIN = {"taken_at": _TIME, "host": "String", "delta": "String", "owner": "Int64"}
_ORIGIN |= {"name": "String", "labels": _LABELS}
_COLUMNS = {
    "counts": _ORIGIN
    | {"catalogue": "String", "function": "Int32", "counter": "Int32", "count": "Int64"}
    | {"started_at": _TIME, "attached_at": _TIME, "build": "String", "folder": "String"},
    "losses": _ORIGIN | {"kind": "String", "times": "Int64", "detail": "String"},
    "ledger": {"taken_at": _TIME, "delta": "String", "pack": "String"},
    "functions": dict.fromkeys(("catalogue", "build", "build_id", "measure", "title"), "String")
    | dict.fromkeys(("path", "file", "source_path", "project_path"), "String")
    | {"identity": "String", "definition": "String", "function": "Int32"}
    | {"line": "Int64", "repeats": "Bool"},
}
_PATH = {"clickhouse": "_path", "duckdb": "filename"}
_DAY = {
    "clickhouse": "extract(_path, 'day=([^/]*)/[^/]*$')",
    "duckdb": "regexp_extract(filename, 'day=([^/]*)/[^/]*$', 1)",
}
# The queries reckon in milliseconds, and give the column `last_ms` as a time in UTC.
_TO_NUMBER = {"clickhouse": "toUnixTimestamp64Milli", "duckdb": "epoch_ms"}
_LAST_RUN = {
    "clickhouse": "fromUnixTimestamp64Milli(nullIf(last_ms, 0), 'UTC')",
    "duckdb": "epoch_ms(nullIf(last_ms, 0))",
}


@dataclass(frozen=True)
class Releases:
    """Two values of a label."""

    label: str
    old: str
    new: str


@dataclass(frozen=True)
class Query:
    engine: str
    place: Place
    choice: Choice
    releases: Releases | None = None

    def render(self, name: str, limit: int, with_details: bool = False) -> str:
        end = f"LIMIT {limit};" if limit else ";"
        if name in keys.TABLES:
            return f"{self._rows(name, self.choice)}\n{end}"
        releases = self.releases
        # What has not run since some time depends on earlier days too.
        choice = replace(self.choice, since=None) if name == "never-run" else self.choice
        parts = {
            "counts": f"({self._rows('counts', choice)})",
            "functions": self._table("functions/*.parquet", "functions"),
            "built": self._built(),
            "since": max(self.choice.since or 0, 1),
            "for_ever": "CAST(1e15 AS BIGINT)",
            "to_number": _TO_NUMBER[self.engine],
            "last_run": _LAST_RUN[self.engine],
            "details": f", place AS project_path, {_LAST_RUN[self.engine]} AS last_run"
            * with_details,
            "release": self._label(releases.label) if releases else "''",
            "old": self._text(releases.old if releases else ""),
            "new": self._text(releases.new if releases else ""),
        }
        folder = resources.files("shmprof.fleet") / "sql"
        text = "".join((folder / f"{part}.sql").read_text() for part in ("totals", name))
        return Template(text).substitute(parts) + end

    def _text(self, text: str) -> str:
        """What could steer a terminal is spelled as a number."""
        if self.engine == "clickhouse":
            return "'" + re.sub(r"['\\]|[^ -~]", _as_bytes, text) + "'"
        doubled = text.replace("'", "''")
        spelled = re.sub("[^ -~]", lambda found: f"' || chr({ord(found[0])}) || '", doubled)
        return f"'{doubled}'" if spelled == doubled else f"('{spelled}')"

    def _label(self, key: str) -> str:
        """DuckDB has NULL for a label that is absent, and no join would match that."""
        return f"coalesce(labels[{self._text(key)}], '')"

    def _rows(self, table: str, choice: Choice) -> str:
        """
        The chosen rows, each count once. A delta's rows count unless a ledger lists it. A pack's
        count if its own ledger lists it and no other does. One reading of the ledgers decides both.
        """
        days = self._days(choice)
        once = (
            f"(delta IN (SELECT delta FROM {self._ledgers(table, days)}\n"
            "            GROUP BY delta HAVING delta NOT LIKE 'pack-%' OR min(delta = pack))\n"
            "        ) = (delta LIKE 'pack-%')"
        )
        conditions = [*days, *self._conditions(choice), *self._ends(table, choice), once]
        return (
            f"SELECT {', '.join(map(_quoted, _COLUMNS[table]))}\n"
            f"    FROM {self._table(f'{table}/*/*_*_*.parquet', table)}\n"
            "    WHERE " + "\n        AND ".join(conditions)
        )

    def _ledgers(self, table: str, conditions: list[str]) -> str:
        """DuckDB refuses a pattern that fits no file, so it gets one that also fits the rows."""
        pattern = "*_*.parquet" if self.engine == "duckdb" else "*_ledger.parquet"
        conditions = [f"{_PATH[self.engine]} LIKE '%ledger.parquet'", *conditions]
        files = self._table(f"{table}/*/{pattern}", "ledger")
        return f"{files}\n            WHERE {' AND '.join(conditions)}"

    def _conditions(self, choice: Choice) -> list[str]:
        selector = choice.selector
        conditions = [f"name = {self._text(selector.name)}"] if selector.name else []
        conditions += [
            f"{self._label(key)} = {self._text(value)}" for key, value in selector.labels
        ]
        if choice.hosts:
            conditions.append(f"host IN ({', '.join(map(self._text, sorted(choice.hosts)))})")
        return conditions

    def _ends(self, table: str, choice: Choice) -> Iterator[str]:
        """As in `Choice.around`, an end within a compacted day moves to midnight or is refused."""
        cut = f"{_TO_NUMBER[self.engine]}(taken_at)"
        for end, at in choice.ends.items():
            midnight = at - at % keys.DAY
            divides = f"count(*) > 0 AND min({cut}) < {at} AND max({cut}) >= {at}"
            refusal = self._text(str(undivided(end, at)))
            if end in choice.ages:
                moment = f"CASE WHEN {divides} THEN {midnight} ELSE {at} END"
            elif self.engine == "duckdb":
                moment = f"CASE WHEN {divides} THEN error({refusal}) ELSE {at} END"
            else:
                moment = f"{at} + throwIf({divides}, {refusal})"
            on_the_day = self._days(Choice(since=at, until=at))
            on_the_day += [f"{cut} >= {midnight}", f"{cut} < {midnight + keys.DAY}"]
            found = f"(SELECT {moment}\n            FROM {self._ledgers(table, on_the_day)})"
            yield f"{cut} {'>=' if end == 'since' else '<'} {at if at == midnight else found}"

    def _days(self, choice: Choice) -> list[str]:
        """These spare the files of other days. A month's pack lies in its last day."""
        day, conditions = _DAY[self.engine], []
        if choice.since is not None:
            conditions.append(f"{day} >= '{keys.day_of(choice.since)}'")
        if choice.until is not None:
            last = keys.day_of(choice.until)
            conditions.append(
                f"({day} <= '{last}' OR {day} = '{keys.last_day_of(keys.month_of(last))}')"
            )
        return conditions

    def _built(self) -> str:
        """`f` is a function, and `loaded` a module that has it."""
        if not self.choice.selector.build:
            return "true"
        start = self._text(f"{self.choice.selector.build.lower()}%")
        build = "coalesce(nullIf(loaded.own_build, ''), f.build)"
        return f"{build} LIKE {start} OR f.build_id LIKE {start}"

    def _table(self, files: str, kind: str) -> str:
        """The engine is told the columns, since older files lack some."""
        place, rest = self.place, f"/{keys.ROOT}/{files}"
        if re.search(r"[*?{}\[\]]", place.url):
            raise ShmprofError(f"an engine would read {place} as a pattern", "Rename it.")
        if self.engine == "duckdb":
            options = f"filename = true, hive_partitioning = false, schema = {_schema(kind)}"
            return f"read_parquet({self._text(place.url + rest)}, {options})"
        columns = ", ".join(map(" ".join, _COLUMNS[kind].items()))
        if place.service == "directory":
            return f"file({self._text(place.url + rest)}, 'Parquet', '{columns}')"
        path = quote(place.url.partition("://")[2], "/%@")
        if place.service == "azure":
            container, _, prefix = path.partition("/")
            blobs = self._text((prefix + rest).lstrip("/"))
            where = f"container = {self._text(container.partition('@')[0])}, blob_path = {blobs}"
            where += f", structure = '{columns}'"
            return f"azureBlobStorage(shmprof, {where}, format = 'Parquet')"
        if place.endpoint:
            base = re.sub("//.*@", "//", place.endpoint.partition("?")[0]).rstrip("/") + "/"
        else:
            base = "s3://" if place.service == "s3" else "gs://"
        return f"s3({self._text(base + path + rest)}, 'Parquet', '{columns}')"


def _quoted(name: str) -> str:
    return f'"{name}"' if name in ("function", "count") else name


def _schema(kind: str) -> str:
    fields = []
    for name, own in _COLUMNS[kind].items():
        spelled, nothing = _IN_DUCKDB[own]
        fields.append(f"'{name}': {{name: '{name}', type: '{spelled}', default_value: {nothing}}}")
    return "MAP {\n        " + ",\n        ".join(fields) + "}"


def _as_bytes(found: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in found[0].encode())
