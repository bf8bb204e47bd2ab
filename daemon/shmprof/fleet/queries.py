"""SQL that sums a store's tables, for ClickHouse and DuckDB. Users' text becomes literals."""

import re
from dataclasses import dataclass
from importlib import resources
from string import Template
from urllib.parse import quote

from shmprof.fleet import keys
from shmprof.fleet.choice import Choice
from shmprof.fleet.place import Place
from shmprof.protocol.errors import ShmprofError

ENGINES = ("clickhouse", "duckdb")
QUERIES = ("hottest", "never-run", "changed")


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
        parts = {
            "counts": self._table("counts/*/*.parquet"),
            "functions": self._table("functions/*.parquet"),
            "chosen": " AND ".join(self._conditions()) or "true",
            "built": self._built(),
            "is_period": str(self.choice.since is not None).lower(),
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

    def _conditions(self) -> list[str]:
        choice, selector = self.choice, self.choice.selector
        conditions = [f"name = {self._text(selector.name)}"] if selector.name else []
        conditions += [
            f"{self._label(key)} = {self._text(value)}" for key, value in selector.labels
        ]
        if choice.hosts:
            conditions.append(f"host IN ({', '.join(map(self._text, sorted(choice.hosts)))})")
        to_number = "toUnixTimestamp64Milli" if self.engine == "clickhouse" else "epoch_ms"
        for at, of_day, of_moment in ((choice.since, ">=", ">="), (choice.until, "<=", "<")):
            if at is not None:
                conditions.append(f"day {of_day} '{keys.day_of(at)}'")  # spares other days' files
                conditions.append(f"{to_number}(taken_at) {of_moment} {at}")
        return conditions

    def _built(self) -> str:
        if not self.choice.selector.build:
            return "true"
        start = self._text(f"{self.choice.selector.build.lower()}%")
        return f"f.build LIKE {start} OR f.build_id LIKE {start}"

    def _table(self, files: str) -> str:
        place, rest = self.place, f"/{keys.ROOT}/{files}"
        if re.search(r"[*?{}\[\]]", place.url):
            raise ShmprofError(f"an engine would read {place} as a pattern", "Rename it.")
        if self.engine == "duckdb":
            return f"read_parquet({self._text(place.url + rest)}, hive_partitioning = true)"
        if place.service == "directory":
            return f"file({self._text(place.url + rest)}, 'Parquet')"
        path = quote(place.url.partition("://")[2], "/%@")
        if place.service == "azure":
            container, _, prefix = path.partition("/")
            blobs = self._text((prefix + rest).lstrip("/"))
            where = f"container = {self._text(container.partition('@')[0])}, blob_path = {blobs}"
            return f"azureBlobStorage(shmprof, {where}, format = 'Parquet')"
        if place.endpoint:
            base = re.sub("//.*@", "//", place.endpoint.partition("?")[0]).rstrip("/") + "/"
        else:
            base = "s3://" if place.service == "s3" else "gs://"
        return f"s3({self._text(base + path + rest)}, 'Parquet')"


def _as_bytes(found: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in found[0].encode())
