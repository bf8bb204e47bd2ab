"""The stamps in totals.db: each series' words at its last stamping, and when each changed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shmprof.daemon.state.cursor_tables import SERIES, series_key
from shmprof.daemon.state.database import Database, seal, unseal
from shmprof.profile.arrays import Words
from shmprof.profile.encoding import decode_stamps, decode_words, encode_stamps, encode_words
from shmprof.profile.series import SeriesKey
from shmprof.profile.stamps import Stamps, stamped_segments
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Layout
from shmprof.protocol.source import Source


class Stamped(NamedTuple):
    words: dict[str, Words]
    stamps: Stamps


class Record(NamedTuple):
    """
    `last` is None if the series has not been stamped since it was forgotten. If what was saved is
    damaged, or the series is older than the table, it `lacks_past`.
    """

    last: Stamped | None
    lacks_past: bool
    forgotten_at: float


class StampTables:
    """Part of totals.db. Only the counting thread may use it, and must write in a transaction."""

    def __init__(self, database: Database) -> None:
        self._rows, self._checked = database.rows, database.checked
        self._started_at: float = self._rows("SELECT started_at FROM stamping")[0][0]

    def find(self, key: SeriesKey, layout: Layout, since: float) -> Record:
        rows = self._rows(f"SELECT words, forgotten_at FROM stamps WHERE {SERIES}", series_key(key))
        if not rows:
            return Record(None, since < self._started_at, 0.0)
        saved, forgotten_at = rows[0]
        try:
            return Record(saved and _decode(unseal(saved), layout), False, forgotten_at)
        except MalformedError:
            return Record(None, True, forgotten_at)

    def has(self, key: SeriesKey) -> bool:
        return bool(self._rows(f"SELECT 1 FROM stamps WHERE {SERIES}", series_key(key)))

    def put(self, key: SeriesKey, stamped: Stamped) -> None:
        """An unchanged record is not rewritten."""
        words = {name: encode_words(own) for name, own in stamped.words.items()}
        saved = seal({"words": words, "stamps": encode_stamps(stamped.stamps)})
        self._rows(
            "INSERT INTO stamps VALUES (?1,?2,?3,0.0,?4) ON CONFLICT (owner, source, build)"
            " DO UPDATE SET words = ?4 WHERE words IS NOT ?4",
            (*series_key(key), saved),
        )

    def note_forgotten(self, key: SeriesKey, now: float) -> None:
        self._rows(
            "INSERT INTO stamps VALUES (?1,?2,?3,?4,NULL) ON CONFLICT (owner, source, build)"
            " DO UPDATE SET forgotten_at = ?4",
            (*series_key(key), now),
        )

    def note_expired(self, ends: Mapping[tuple[int, str], float]) -> None:
        """`ends` has, for an owner and a name, when the series that were deleted last counted."""
        for key in self._keys("SELECT source, build FROM stamps") if ends else ():
            if end := ends.get((key.source.owner, key.source.name)):
                query = f"UPDATE stamps SET forgotten_at = max(forgotten_at, ?) WHERE {SERIES}"
                self._rows(query, (end, *series_key(key)))

    def remove(self, key: SeriesKey) -> None:
        for table in ("stamps", "unstamped"):
            self._rows(f"DELETE FROM {table} WHERE {SERIES}", series_key(key))

    def note_folded(self, key: SeriesKey) -> None:
        self._rows("INSERT OR IGNORE INTO unstamped VALUES (?,?,?)", series_key(key))

    def note_stamped(self, key: SeriesKey) -> None:
        self._rows(f"DELETE FROM unstamped WHERE {SERIES}", series_key(key))

    def unstamped(self) -> list[SeriesKey]:
        """The series that a fold has added to since they were last stamped."""
        return self._keys("SELECT source, build FROM unstamped")

    def without_totals(self) -> list[SeriesKey]:
        saved = "SELECT source, build FROM series"
        return self._keys(f"SELECT source, build FROM stamps EXCEPT {saved}")

    def _keys(self, query: str) -> list[SeriesKey]:
        rows: list[Any] = self._rows(query)
        with self._checked():
            return [SeriesKey(Source.from_fields(Fields.unpack(one)), build) for one, build in rows]


def _decode(fields: Fields, layout: Layout) -> Stamped:
    saved = Fields(fields.get("words", dict))
    words = {
        name: decode_words(Fields(saved.get(name, dict)), layout.lengths[name])
        for name in stamped_segments(layout)
    }
    return Stamped(words, decode_stamps(Fields(fields.get("stamps", dict)), layout, words))
