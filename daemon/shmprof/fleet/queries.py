"""SQL that sums a store's tables, for ClickHouse and DuckDB. Users' text becomes literals."""

import re
from dataclasses import dataclass, replace
from importlib import resources
from string import Template
from urllib.parse import quote

from shmprof.fleet import keys
from shmprof.fleet.choice import Choice
from shmprof.fleet.place import Place
from shmprof.protocol.errors import ShmprofError

ENGINES = ("clickhouse", "duckdb")
QUERIES = ("hottest", "never-run", "changed")

# The columns of the table of functions that the queries read. Older files lack the added ones.
_TEXTS = ("catalogue", "build", "build_id", "measure", "title", "path", "file")
_ADDED_TEXTS = ("source_path", "project_path", "identity", "definition")

# Types go by ClickHouse's names. DuckDB is given a value of each.
_TIME = "DateTime64(3)"
_NOTHING = {"String": "''", "Int64": "0", "Bool": "false", _TIME: "NULL::TIMESTAMPTZ"}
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

    def render(self, name: str, limit: int) -> str:
        releases = self.releases
        # What has not run since some time depends on earlier days too.
        choice = replace(self.choice, since=None) if name == "never-run" else self.choice
        parts = {
            "counts": self._table("counts/*/*.parquet"),
            "functions": self._functions(),
            "chosen": " AND ".join(self._conditions(choice) + self._days(choice)) or "true",
            "chosen_on_any_day": " AND ".join(self._conditions(choice)) or "true",
            "loads": self._loads(),
            "built": self._built(),
            "since": max(self.choice.since or 0, 1),
            "for_ever": "CAST(1e15 AS BIGINT)",
            "to_number": _TO_NUMBER[self.engine],
            "last_run": _LAST_RUN[self.engine],
            "release": self._label(releases.label) if releases else "''",
            "old": self._text(releases.old if releases else ""),
            "new": self._text(releases.new if releases else ""),
        }
        folder = resources.files("shmprof.fleet") / "sql"
        text = "".join((folder / f"{part}.sql").read_text() for part in ("totals", name))
        return Template(text).substitute(parts) + (f"LIMIT {limit};" if limit else ";")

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

    def _conditions(self, choice: Choice) -> list[str]:
        selector = choice.selector
        conditions = [f"name = {self._text(selector.name)}"] if selector.name else []
        conditions += [
            f"{self._label(key)} = {self._text(value)}" for key, value in selector.labels
        ]
        if choice.hosts:
            conditions.append(f"host IN ({', '.join(map(self._text, sorted(choice.hosts)))})")
        ends = ((">=", choice.since), ("<", choice.until))
        taken_at = f"{_TO_NUMBER[self.engine]}(taken_at)"
        return conditions + [f"{taken_at} {sign} {at}" for sign, at in ends if at is not None]

    def _days(self, choice: Choice) -> list[str]:
        """These spare the files of other days."""
        ends = ((">=", choice.since), ("<=", choice.until))
        return [f"day {sign} '{keys.day_of(at)}'" for sign, at in ends if at is not None]

    def _built(self) -> str:
        if not self.choice.selector.build:
            return "true"
        start = self._text(f"{self.choice.selector.build.lower()}%")
        return f"f.build LIKE {start} OR f.build_id LIKE {start}"

    def _functions(self) -> str:
        columns = dict.fromkeys(_TEXTS, "String") | {"function": "Int32"}
        added = dict.fromkeys(_ADDED_TEXTS, "String") | {"line": "Int64", "repeats": "Bool"}
        return self._with_added("functions/*.parquet", columns, added)

    def _loads(self) -> str:
        """The table of counts, with the columns that say when each module was loaded."""
        columns = dict.fromkeys(("host", "name", "catalogue"), "String")
        columns |= {"taken_at": _TIME, "labels": "Map(String, String)", "function": "Int32"}
        added = dict.fromkeys(("started_at", "attached_at"), _TIME)
        return self._with_added("counts/*/*.parquet", columns, added)

    def _with_added(self, files: str, columns: dict[str, str], added: dict[str, str]) -> str:
        """An added column is empty or NULL where a file lacks it, and also if all files do."""
        table = self._table(files, ", ".join(map(" ".join, (columns | added).items())))
        if self.engine == "clickhouse":
            return table
        nulls = ", ".join(f"{_NOTHING[kind]} AS {name}" for name, kind in added.items())
        return f"(FROM {table}\n        UNION ALL BY NAME SELECT {nulls} WHERE false)"

    def _table(self, files: str, columns: str = "") -> str:
        """With `columns`, the files may differ in theirs. Only ClickHouse has to be told them."""
        place, rest = self.place, f"/{keys.ROOT}/{files}"
        if re.search(r"[*?{}\[\]]", place.url):
            raise ShmprofError(f"an engine would read {place} as a pattern", "Rename it.")
        if self.engine == "duckdb":
            option = "union_by_name" if columns else "hive_partitioning"
            return f"read_parquet({self._text(place.url + rest)}, {option} = true)"
        shape = f", '{columns}'" if columns else ""
        if place.service == "directory":
            return f"file({self._text(place.url + rest)}, 'Parquet'{shape})"
        path = quote(place.url.partition("://")[2], "/%@")
        if place.service == "azure":
            container, _, prefix = path.partition("/")
            blobs = self._text((prefix + rest).lstrip("/"))
            where = f"container = {self._text(container.partition('@')[0])}, blob_path = {blobs}"
            where += f", structure = '{columns}'" if columns else ""
            return f"azureBlobStorage(shmprof, {where}, format = 'Parquet')"
        if place.endpoint:
            base = re.sub("//.*@", "//", place.endpoint.partition("?")[0]).rstrip("/") + "/"
        else:
            base = "s3://" if place.service == "s3" else "gs://"
        return f"s3({self._text(base + path + rest)}, 'Parquet'{shape})"


def _as_bytes(found: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in found[0].encode())
