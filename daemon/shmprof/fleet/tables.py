"""
The Parquet tables. docs/store.md lists their columns, and these are the finer points.

The files have zstd and page checksums, and `shmprof.version` in their metadata. No column is null
or unsigned.

functions

Functions are numbered from 1 within a catalogue (see catalogues.py). A symbol can occur twice in
one. A map can have functions with no counters, such as an inline or generic function that nothing
uses. Their `catalogue` has the ending `-unused`, so they join no row of `counts`.

    path, file     are set for Python and for static functions
    project_path   is empty for a dependency
    identity       is the title without Rust's type arguments, and with " #2" and so on for later
                   namesakes in its file
    definition     is equal for all instances of a template in one version of a file
    line           is the line that `report` gives for the function

The columns from `source_path` to `line` are empty or 0 for a build with no map, such as one for
clang's --pgo. Files from the first release lack them and `repeats`, so read the table with DuckDB's
union_by_name, or give ClickHouse its structure, as `shmprof sql` does.

counts

    counter         is 0 unless the measure is `peak`
    started_at      is 1970 in a host's first delta
    build, folder   replace those in `functions` for a Python file, and are empty for other modules

Files from the first release lack `started_at` and `attached_at`, and older files lack `build` and
`folder`. A pack has one row for all of a host's deltas of a day, with their latest `taken_at`, and
their earliest `started_at` and `attached_at`. Every module that ran or was loaded has a row for
function 0, which counts its new processes.

    Measure   Builds                                   A function's total is
    calls     source coverage, GCC, Go, and Python     its calls
              with counts
    peak      clang's and rustc's --pgo                its largest counter, exactly
    peak      GCC, with neither a map nor .gcno files  the sum of each delta's largest counter,
                                                       which is an upper bound
    ran       single-byte coverage, and Python by      above zero if it ran
              default
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from shmprof.control import Delta
from shmprof.fleet import keys
from shmprof.fleet.catalogues import Catalogue, Counts, as_text, entries_of
from shmprof.mapping.demangling import demangle, split_file
from shmprof.protocol.losses import Loss
from shmprof.protocol.source import Source

_ORIGIN = [
    ("taken_at", pa.timestamp("ms", tz="UTC")),
    ("host", pa.string()),
    ("delta", pa.string()),
    ("owner", pa.int64()),
    ("name", pa.string()),
    ("labels", pa.map_(pa.string(), pa.string())),
]
_NUMBERS = [("function", pa.int32()), ("counter", pa.int32()), ("count", pa.int64())]
_SERIES = [*_ORIGIN, ("catalogue", pa.string())]
_TIMES = [(name, pa.timestamp("ms", tz="UTC")) for name in ("started_at", "attached_at")]
_PLACE = [("build", pa.string()), ("folder", pa.string())]
_COUNTS = _SERIES + _NUMBERS + _TIMES + _PLACE
_LOSSES = [*_ORIGIN, ("kind", pa.string()), ("times", pa.int64()), ("detail", pa.string())]
_FUNCTIONS = [("catalogue", pa.string()), ("function", pa.int32())] + [
    (name, pa.string())
    for name in ("build", "build_id", "format", "measure", "symbol", "title", "path", "file")
]
_FUNCTIONS += [
    (name, pa.string()) for name in ("source_path", "project_path", "identity", "definition")
]
_FUNCTIONS += [("line", pa.int64()), ("repeats", pa.bool_())]

# Rows are spelled out in memory before they are encoded, and this many at a time.
_BATCH = 1 << 17


def _schema(columns: list[tuple[str, Any]]) -> Any:
    fields = [pa.field(name, kind, nullable=False) for name, kind in columns]
    return pa.schema(fields, metadata={"shmprof.version": str(keys.LAYOUT_VERSION)})


SCHEMAS = {"counts": _schema(_COUNTS), "losses": _schema(_LOSSES)}
LEDGER = _schema([_ORIGIN[0], ("delta", pa.string()), ("pack", pa.string())])


def open_writer(file: Any, schema: Any) -> Any:
    return parquet.ParquetWriter(file, schema, compression="zstd", write_page_checksum=True)


def _encode(columns: list[tuple[str, Any]], batches: Iterable[Sequence[Any]]) -> bytes:
    """Each batch is a sequence of columns."""
    schema, file = _schema(columns), pa.BufferOutputStream()
    with open_writer(file, schema) as out:
        for batch in batches:
            out.write_table(pa.table(list(batch), schema=schema))
    return bytes(file.getvalue())


def _origin(delta: Delta, source: Source) -> tuple[object, ...]:
    when = keys.milliseconds(delta.snapshot.taken_at)
    return when, delta.host, delta.id, source.owner, source.name, list(source.labels)


def encode_functions(catalogue: Catalogue) -> bytes:
    layout, rows = catalogue.layout, []
    for number, (symbol, (*place, line)) in enumerate(entries_of(catalogue), 1):
        path, title = (
            (catalogue.path, symbol)
            if catalogue.path
            else (split_file(symbol)[0], demangle(symbol))
        )
        module = (layout.build, layout.build_id, layout.format, catalogue.measure)
        texts = map(as_text, (symbol, title, path, os.path.basename(path), *place))
        # The first release's queries would take a function with no counters for one that never ran,
        # even if another copy of it has. With this ending, they do not see it.
        key = catalogue.id + "-unused" * (number > len(catalogue.symbols))
        rows.append((key, number, *module, *texts, line, catalogue.repeats))
    return _encode(_FUNCTIONS, [list(map(list, zip(*rows, strict=True)))])


def encode_counts(delta: Delta, counted: Sequence[Counts]) -> bytes:
    rows, start = [], keys.milliseconds(delta.snapshot.started_at or 0.0)
    for one in counted:
        times = start, keys.milliseconds(one.series.since)
        place = one.series.layout.build if one.folder else "", as_text(one.folder)
        rows.append((*_origin(delta, one.series.source), one.catalogue.id, *times, *place))
    schema = _schema(_SERIES + _TIMES + _PLACE)
    series = pa.table(list(map(list, zip(*rows, strict=True))), schema=schema)
    owners = np.repeat(np.arange(len(counted)), [len(one.counts) for one in counted])
    parts = zip(*((one.functions, one.counters, one.counts) for one in counted), strict=True)
    numbers = list(map(np.concatenate, parts))

    def batches() -> Iterator[list[Any]]:
        for start in range(0, len(owners), _BATCH):
            batch = slice(start, start + _BATCH)
            own, middle = series.take(owners[batch]).columns, len(_SERIES)
            yield [*own[:middle], *(column[batch] for column in numbers), *own[middle:]]

    return _encode(_COUNTS, batches())


def encode_losses(delta: Delta, losses: Sequence[Loss]) -> bytes:
    rows = [
        (*_origin(delta, one.source), str(one.kind), min(one.times, 2**62), as_text(one.detail))
        for one in losses
    ]
    return _encode(_LOSSES, [list(map(list, zip(*rows, strict=True)))])
