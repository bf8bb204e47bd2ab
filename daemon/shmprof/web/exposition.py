"""
Renders the page of Prometheus metrics.

Users choose names and labels, so each group of samples has a limit. Series that are running come
first, then those that ended in the last hour, in the hour before, and so on. Among equals the
oldest come first, so the same ones are shown from one scrape to the next.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from shmprof.fleet.catalogues import as_text
from shmprof.formats.functions import list_functions, list_metrics
from shmprof.formats.prometheus import (
    PROCESS_LABEL,
    count_samples,
    encode_prometheus,
    labels_of,
    sample,
)
from shmprof.languages.table import NAMED, counts_code
from shmprof.mapping.demangling import display_name, matches
from shmprof.mapping.metric import Metric
from shmprof.mapping.remarks import LeftOut, Remarks
from shmprof.profile.series import Series
from shmprof.profile.snapshot import Snapshot
from shmprof.protocol.processes import Listing
from shmprof.protocol.source import Labels
from shmprof.protocol.status import Status

K = TypeVar("K", bound=Hashable)

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PREFIX = "shmprof_"
_HOUR = 3600
_HELP = {
    "up": "Whether the daemon answers.",
    "saving": "Whether the daemon's last fold and checkpoint reached its disk.",
    "start_time_seconds": "When the daemon started.",
    "stored_series": "Series and losses in the daemon's state.",
    "stored_bytes": "The size of the counts in the daemon's state.",
    "push_pending_deltas": "Deltas that have been cut for a store and not delivered.",
    "push_complete_timestamp_seconds": "A store has all that ran before this time.",
    "processes": "Attached processes.",
    "losses_total": "Times that counts went missing or became inexact.",
    "function_calls_total": "Calls of a chosen function.",
    "function_peak_total": "A chosen function's largest counter, in builds that count no calls.",
    "samples_left_out": "Samples that are past the limit of their group, or cannot be shown.",
}


def _family(name: str, samples: Mapping[Labels, object]) -> Iterator[str]:
    if samples:
        yield f"# HELP {_PREFIX}{name} {_HELP[name]}\n"
        yield f"# TYPE {_PREFIX}{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
    for labels, value in sorted(samples.items()):
        yield sample(_PREFIX + name, labels, value) + "\n"


def _encode(families: Mapping[str, Mapping[Labels, object]]) -> bytes:
    return "".join(line for one in families.items() for line in _family(*one)).encode()


def page_without_daemon() -> bytes:
    return _encode({"up": {(): 0}})


class Exposition:
    """Owns a cache of the functions that match the globs. One thread at a time may use it."""

    def __init__(self, globs: Sequence[str], binaries: Sequence[str], limit: int) -> None:
        self._globs = globs
        self._binaries = binaries
        self._limit = limit
        self._left_out: Counter[str] = Counter()
        self._matching: dict[tuple[str, str], dict[str, str]] = {}

    @property
    def format(self) -> str | None:
        """The manifest format that `page` needs in its snapshot, or None for all."""
        return None if self._globs else NAMED

    def page(self, status: Status, listing: Listing, snapshot: Snapshot, asked_at: float) -> bytes:
        """`asked_at` is a time just before the snapshot was asked for."""
        self._left_out = Counter()
        running = {process.source for process in listing.processes}

        def rank(series: Series) -> tuple[float, float]:
            idle = asked_at - series.until
            if idle <= 0 and series.source in running:
                return -1, series.since
            return max(0, idle) // _HOUR, series.since

        in_order = replace(snapshot, series=tuple(sorted(snapshot.series, key=rank)))
        oldest = sorted(listing.processes, key=lambda process: process.attached_at)
        processes = [(((PROCESS_LABEL, one.source.name),), 1) for one in oldest]
        losses = [
            ((("kind", str(one.kind)), (PROCESS_LABEL, one.source.name)), one.times)
            for one in sorted(
                snapshot.losses,
                key=lambda loss: (loss.source not in running, loss.source, loss.kind),
            )
        ]
        families: dict[str, Mapping[Labels, object]] = {
            **self._health(status),
            "processes": self._bounded("processes", processes),
            "losses_total": self._bounded("losses", losses),
            **self._functions(in_order),
        }
        named = self._named(in_order)
        groups = ("processes", "losses", "functions", "named")
        families["samples_left_out"] = {(("group", one),): self._left_out[one] for one in groups}
        return _encode(families) + named

    def _health(self, status: Status) -> dict[str, Mapping[Labels, object]]:
        pending: Counter[Labels] = Counter()
        complete: dict[Labels, float] = {}
        for cursor in status.cursors:
            labels = (("store", cursor.place), ("user", str(cursor.owner)))
            pending[labels] += cursor.pending
            complete[labels] = max(complete.get(labels, 0), cursor.pushed_at or 0)
        return {
            "up": {(): 1},
            "saving": {(): int(status.is_saving)},
            "start_time_seconds": {(): status.started_at},
            "stored_series": {(): status.stored_series},
            "stored_bytes": {(): status.stored_bytes},
            "push_pending_deltas": pending,
            "push_complete_timestamp_seconds": complete,
        }

    def _bounded(self, group: str, amounts: Iterable[tuple[K, int]]) -> dict[K, int]:
        """Add up the amounts of equal keys, and keep the first keys up to the limit."""
        totals: Counter[K] = Counter()
        for key, amount in amounts:
            totals[key] += amount
        self._left_out[group] += max(0, len(totals) - self._limit)
        return dict(list(totals.items())[: self._limit])

    def _functions(self, snapshot: Snapshot) -> dict[str, dict[Labels, int]]:
        """Sum over builds and labels, so that a new release continues the same samples."""
        code = [one for one in snapshot.series if counts_code(one)]
        listings = list_functions(replace(snapshot, series=tuple(code)), self._binaries)
        known, self._matching = self._matching, {}
        amounts: list[tuple[tuple[str, Labels], int]] = []
        for series, listed in zip(code, listings, strict=True):
            if listed.measure not in ("calls", "peak"):
                continue
            key = (series.layout.build, listed.kind)
            if key not in known:
                chosen = (name for name in listed.names if matches(name, self._globs))
                known[key] = {name: as_text(display_name(name)) for name in chosen}
            titles = self._matching[key] = known[key]
            pairs = zip(listed.names, listed.counts, strict=True)
            for title, count in sorted((titles[name], n) for name, n in pairs if name in titles):
                labels = (("function", title), (PROCESS_LABEL, series.source.name))
                amounts.append(((f"function_{listed.measure}_total", labels), count))
        families: defaultdict[str, dict[Labels, int]] = defaultdict(dict)
        for (family, own), count in self._bounded("functions", amounts).items():
            families[family][own] = count
        return families

    def _named(self, snapshot: Snapshot) -> bytes:
        """A histogram or a gauge is shown whole or not at all. The daemon's prefix is reserved."""
        remarks, room = Remarks(), self._limit
        groups: defaultdict[tuple[str, Labels], list[Metric]] = defaultdict(list)
        for metric in list_metrics(snapshot, remarks):
            groups[metric.name, labels_of(metric)].append(metric)
        shown = []
        for (name, _), parts in groups.items():
            samples = count_samples(parts)
            if samples > room or f"{name}_".startswith(_PREFIX):
                self._left_out["named"] += samples
            else:
                room -= samples
                shown += parts
        text = encode_prometheus(shown, remarks)
        self._left_out["named"] += sum(isinstance(gap, LeftOut) for gap in remarks.gaps)
        return text
