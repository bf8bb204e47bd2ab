"""Adds up the rows of deltas' tables, and writes a pack's tables and ledgers."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet

from shmprof.fleet import keys, tables
from shmprof.fleet.packs import Pack, id_in
from shmprof.profile.arrays import Indices
from shmprof.protocol.errors import MalformedError

_LARGEST = 2**63 - 1
_SERIES = ["host", "owner", "name", "labels", "catalogue", "build", "folder"]
_LOSS = ["host", "owner", "name", "labels", "kind"]
_ROWS_AT_A_TIME = 1 << 17


def read_rows(table: str, data: bytes, delta: str) -> Any:
    """One delta's table, with today's columns. Raises MalformedError."""
    schema = tables.SCHEMAS[table]
    try:
        file = parquet.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        rows = file.read(use_threads=False)
        version = (rows.schema.metadata or {}).get(b"shmprof.version")
        if version != schema.metadata[b"shmprof.version"] or {*rows.schema.names} - {*schema.names}:
            raise MalformedError("it has a version or a column that is unknown", "Upgrade shmprof.")
        if not rows.schema.equals(schema):
            rows = pa.table([_column(rows, one) for one in schema], names=schema.names).cast(schema)
        rows.validate(full=True)
    except (pa.ArrowException, OSError, ValueError, KeyError):
        raise MalformedError(f"it is damaged, or is not a table of {table}") from None
    # A ledger has the id in a table's key, and a query drops rows by the one in their column.
    if rows["delta"].unique().to_pylist() != [delta]:
        raise MalformedError("it has no rows, or is a copy of another delta's table")
    if table == "counts" and rows["function"][0].as_py():
        raise MalformedError("its first row is not that of a module")
    return rows


def _column(rows: Any, field: Any) -> Any:
    """A column that older files lack gets the value that the queries assume for them."""
    if field.name in rows.schema.names:
        return rows[field.name]
    if field.name == "attached_at":
        return rows["taken_at"]
    nothing = {"started_at": 0, "build": "", "folder": ""}[field.name]
    return pa.repeat(pa.scalar(nothing, field.type), len(rows))


def _numbers(rows: Any, name: str) -> Indices:
    numbers: Indices = rows[name].cast(pa.int64()).to_numpy()
    return numbers


def _numbered(rows: Any, names: list[str]) -> Indices:
    """Rows that are equal in these columns get the same number. Arrow cannot group by a map."""
    known: dict[str, int] = {}
    cells = zip(*(rows[name].to_pylist() for name in names), strict=True)
    return np.array([known.setdefault(repr(one), len(known)) for one in cells], np.int64)


def _capped_sums(counts: Indices, starts: Indices) -> Indices:
    high = np.add.reduceat(counts >> 32, starts)
    low = np.add.reduceat(counts & 0xFFFFFFFF, starts)
    sums: Indices = np.where((high + (low >> 32)) >> 31, _LARGEST, (high << 32) + low)
    return sums


def _add_up(table: str, rows: Any) -> Any:
    """In the table of counts each series starts with its function 0, before and after."""
    rows = rows.combine_chunks()
    if table == "counts":
        functions = _numbers(rows, "function")
        series = _numbered(rows.select(_SERIES).filter(functions == 0), _SERIES)
        groups = [_numbers(rows, "counter"), functions, series[np.cumsum(functions == 0) - 1]]
    else:
        groups = [_numbered(rows, _LOSS)]
    order = np.lexsort([-_numbers(rows, "taken_at"), *groups])
    is_new = np.any([np.diff(group[order]) != 0 for group in groups], axis=0)
    starts = np.flatnonzero(np.append(True, is_new))
    amount = "count" if table == "counts" else "times"
    changed = {amount: _capped_sums(_numbers(rows, amount)[order], starts)}
    for name in {"started_at", "attached_at"} & {*rows.schema.names}:
        changed[name] = np.minimum.reduceat(_numbers(rows, name)[order], starts)
    return _with(rows.take(order[starts]), changed)  # the latest row of each


def _with(rows: Any, changed: dict[str, Any]) -> Any:
    columns = [changed.get(name, rows[name]) for name in rows.schema.names]
    return pa.table(columns, schema=rows.schema)


class RowWriter:
    """Writes one of a pack's tables to a file. `catalogues` has those that its rows refer to."""

    def __init__(self, table: str, pack_id: str, file: IO[bytes]) -> None:
        self._table = table
        self._pack_id = pack_id
        self._out = tables.open_writer(file, tables.SCHEMAS[table])
        self._waiting: list[Any] = []
        self._waiting_rows = 0
        self.is_empty = True
        self.catalogues: set[str] = set()

    def add_up(self, parts: Iterable[Any]) -> None:
        """Write the sum of one host's tables of one day."""
        held: list[Any] = []
        unsummed = 0
        for rows in parts:
            held.append(rows)
            unsummed += len(rows)
            if unsummed > max(_ROWS_AT_A_TIME, len(held[0])):
                held, unsummed = [_add_up(self._table, pa.concat_tables(held))], 0
        if held:
            self._write(_add_up(self._table, pa.concat_tables(held)))

    def copy(self, file: IO[bytes]) -> None:
        """Write the rows of another pack's table."""
        for batch in parquet.ParquetFile(file).iter_batches(_ROWS_AT_A_TIME):
            self._write(pa.table(batch))

    def _write(self, rows: Any) -> None:
        self.is_empty = False
        if self._table == "counts":
            self.catalogues.update(compute.unique(rows["catalogue"]).to_pylist())
        self._waiting.append(_with(rows, {"delta": pa.repeat(self._pack_id, len(rows))}))
        self._waiting_rows += len(rows)
        if self._waiting_rows >= _ROWS_AT_A_TIME:
            self._flush()

    def _flush(self) -> None:
        if self._waiting:
            self._out.write_table(pa.concat_tables(self._waiting))
        self._waiting, self._waiting_rows = [], 0

    def __enter__(self) -> "RowWriter":
        return self

    def __exit__(self, *_: object) -> None:
        with self._out:
            self._flush()


def write_ledger(pack: Pack, table: str, file: IO[bytes]) -> None:
    """It lists the pack itself, with each day's first and last cut, and all that it replaces."""
    own = pack.entry.id

    def groups() -> Iterator[tuple[list[int], list[str]]]:
        cuts = [cut for section in pack.index.sections for cut in (section.first, section.last)]
        replaced = pack.index.replaced
        yield cuts + cuts[:1] * len(replaced), [*[own] * len(cuts), *replaced]
        for section in pack.index.sections:
            ids = list(map(id_in, pack.marks([section], table)))
            yield [section.first] * len(ids), ids

    with tables.open_writer(file, tables.LEDGER) as out:
        for times, ids in groups():
            out.write_table(pa.table([times, ids, [own] * len(ids)], schema=tables.LEDGER))


def catalogues_in(data: bytes, delta: str) -> list[str]:
    """The keys of those that one delta's table of counts refers to."""
    return list(
        map(keys.functions, read_rows("counts", data, delta)["catalogue"].unique().tolist())
    )
