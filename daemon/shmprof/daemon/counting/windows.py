"""A window holds what ran between two moments. It subtracts readings, and resets no counter."""

import errno
import functools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from shmprof.daemon.config import Limits
from shmprof.daemon.counting.accounts import OURS, Account, OpenWindow, Scope
from shmprof.daemon.counting.ledger import Ledger, Tally
from shmprof.daemon.counting.quotas import check_command_count, check_window_count
from shmprof.daemon.counting.readings import Readings
from shmprof.daemon.counting.reported import as_reported, reported_members, reported_series
from shmprof.daemon.counting.view import View
from shmprof.daemon.state.directory import State
from shmprof.daemon.state.region import Region
from shmprof.profile.difference import drop_inherited, losses_since, series_since
from shmprof.profile.encoding import encode_series
from shmprof.profile.saved_window import Member, Roster, SavedWindow, narrow
from shmprof.profile.series import Series, SeriesKey, Totals
from shmprof.protocol.errors import RefusedError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.losses import Loss, LossKind
from shmprof.protocol.source import Selector
from shmprof.protocol.windows import Command, Window, check_window_name, tag_at

# Successive tests nearly always have the same members.
_roster_of = functools.lru_cache(16)(Roster.of)


class Windows:
    """
    Keeps its state in the database, by user and name, and owns a list of the open windows of
    commands. Only the counting thread may use it.
    """

    def __init__(self, state: State, ledger: Ledger, readings: Readings, limits: Limits) -> None:
        self._state = state
        self._tables = state.totals.windows
        self._ledger = ledger
        self._readings = readings
        self._limits = limits
        self._commands = {(user, one.name): one for user, one in self._tables.all_open() if one.tag}

    def start(
        self, view: View, user: int, name: str, restart: bool, command: Command | None
    ) -> Window:
        """A stopped window of that name is replaced."""
        earlier = self._tables.find(user, name)
        if earlier and earlier.stopped_at is None and not restart:
            raise RefusedError(
                errno.EEXIST,
                f"the window {name} is open already",
                "Stop it first, or choose another name.",
            )
        if not earlier:
            check_window_count(self._limits, user, self._tables.count(user))
        window, scope = Window(name, view.selector, time.time(), None, 0), None
        if command:
            beside = [one.tag or "" for key, one in self._commands.items() if key != (user, name)]
            check_command_count(user, sum(owner == user for owner, _ in self._commands))
            scope = Scope(tag_at(window.started_at), view.owner, tuple(beside), command)
            window = replace(window, tag=scope.tag, run=command.run, serves=command.serves)
            window = replace(window, commit=command.commit, edits=command.edits)
        empty = (
            Account.read(Fields({}), self._state.builds.layout) for _ in range(1 + bool(scope))
        )
        opened, tally = OpenWindow(list(empty), scope=scope), Tally()
        for number, account in enumerate(opened.accounts):
            running = _running_since(view, scope, number) if scope else {}
            for series in self._read(view, opened, number, tally):
                if scope:  # processes that have ended, and wait to be folded, are no part of it
                    series.since = running.get(series.key, window.started_at)
                account.start.put(series.key, encode_series(series))
        view.regions = [
            one for one in view.regions if not scope or scope.account_of(one) is not None
        ]
        view.begin_rounds()
        window = replace(window, is_alone=bool(command and _is_alone(view, command)))
        opened.losses = losses_since(tally.losses, tally.ongoing)
        return self._put(user, window, pack(opened.to_fields()), None)

    def stop(self, view: View, user: int, name: str, reported: bytes) -> Window:
        window = self._require(user, name)
        if window.stopped_at is not None:
            raise RefusedError(
                errno.EALREADY, f"the window {name} has been stopped", "Read it with --window."
            )
        window, losses = replace(window, stopped_at=time.time()), list[Loss]()
        opened, view = self._opened(user, window), view.selecting(window.selector)
        scope, counted, fields = opened.scope, [], Fields.unpack(reported or pack({}))
        own = [
            one
            for one in view.regions
            if scope and scope.command.is_own(one.writer.tags, one.own_pid)
        ]
        members = reported_members(own, scope.command.reports if scope else None)
        given = reported_series(fields, own, self._state.builds, time.time())
        for series in _added(self._so_far(view, opened, window, losses), given):
            if series.has_counted:
                counted.append(encode_series(series))
            members.setdefault(series.key, Member.of(series))
        window = replace(as_reported(window, fields), series=len(counted))
        saved = SavedWindow.of(window, _roster_of(tuple(members.values())), counted, losses)
        return self._put(user, window, saved.reading, saved.roster, replaces=name)

    def record(self, view: View, user: int, command: Command, batch: bytes) -> None:
        """Save the windows of tests during which their runner was the only process."""
        own = [one for one in view.regions if command.is_own(one.writer.tags, one.own_pid)]
        if not own:
            raise RefusedError(
                errno.ENOENT, "the daemon has no region of these tests", "Run them again."
            )
        roster = _roster_of(tuple(reported_members(own, command.reports).values()))
        losses = [loss for one in own for loss in self._readings.losses_of_first_module(one)]
        empty, names = Window("", Selector(), 0.0, None, 0, run=command.run), []
        with self._state.totals.without_sync(), self._ledger.transaction():
            for fields in Fields.unpack(batch).records("windows"):
                stopped_at = fields.get("stopped_at", float)
                given = reported_series(fields, own, self._state.builds, stopped_at)
                counted = list(map(encode_series, given))
                window = replace(
                    as_reported(empty, fields), stopped_at=stopped_at, series=len(counted)
                )
                reading = SavedWindow.of(window, roster, counted, losses).reading
                self._tables.put(user, window, reading, roster)
                names.append(check_window_name(window.name))
            check_window_count(self._limits, user, self._tables.count(user) - 1)
        for name in names:
            self._commands.pop((user, name), None)

    def snapshot(self, view: View, user: int, name: str) -> bytes:
        window, losses = self._require(user, name), list[Loss]()
        if window.stopped_at is None:
            whole = view.selecting(window.selector)
            read = self._so_far(whole, self._opened(user, window), window, losses)
        else:
            (saved,) = self._tables.stopped(user, name)
            read, losses = saved.series(self._state.builds.layout), saved.losses()
        series = (one for one in read if view.shows(one.source) and view.shows_build(one.layout))
        # This must stay lazy, because `losses` is filled in while the series are read.
        visible = (loss for loss in losses if view.shows(loss.source))
        end = window.stopped_at or time.time()
        return self._ledger.encode(view, series, visible, end, window.started_at)

    def stopped(self, view: View, user: int) -> list[SavedWindow]:
        """Without the set-up of runs whose tests have all been replaced since."""
        saved, layout = self._tables.stopped(user, None), self._state.builds.layout
        runs = {one.window.run for one in saved if one.window.serves is None}
        needed = (one for one in saved if one.window.run in runs)
        return list(narrow(needed, view.shows, lambda build: view.shows_build(layout(build))))

    def fold(self, regions: Sequence[Region], losses: list[Loss]) -> None:
        """Fold the regions, and in the same transaction give their counts to commands' windows."""
        opened = {key: self._opened(key[0], window) for key, window in self._commands.items()}
        gains: defaultdict[tuple[tuple[int, str], int], Totals] = defaultdict(Totals)

        def collect(region: Region, counts: Iterable[Series]) -> None:
            for key, one in opened.items():
                window = self._commands[key]
                number = one.scope.account_of(region) if one.scope else None
                if number is None or not window.selector.matches_source(region.writer.source):
                    continue
                one.has_own |= window.tag in region.writer.tags
                for series in counts:
                    if window.selector.matches_build(series.layout):
                        gains[key, number].absorb(series.copy())

        def save() -> None:
            for (key, number), gained in gains.items():
                ended = opened[key].accounts[number].ended
                stale = ended.forgotten(self._state.totals.saved_epoch)
                for series in gained.values():
                    if series.key in stale:
                        opened[key].forgotten.append(_forgotten(series.key))
                    elif series.key in ended:
                        series.add(ended[series.key])
                    series.epoch = self._state.totals.epoch(series.key)
                    ended.put(series.key, encode_series(series))
            for key in {key for key, _ in gains}:
                self._tables.put(key[0], self._commands[key], pack(opened[key].to_fields()), None)

        self._ledger.fold(regions, losses, collect, save)

    def lower_baselines(self, view: View) -> None:
        """
        Lower the starting counts of open windows to the current totals. A restart that lost a
        region can leave the totals lower, which would hide what other processes count from now on.
        """
        for user, window in self._tables.all_open():
            opened = self._opened(user, window)
            for number, account in enumerate(opened.accounts):
                # Keep a forgotten series unchanged, since its old epoch is what reveals the loss.
                start, forgotten = (
                    account.start,
                    account.start.forgotten(self._state.totals.saved_epoch),
                )
                lowered = {key: start.items_by_key[key] for key in forgotten}
                for now in self._read(view.selecting(window.selector), opened, number, Tally()):
                    if now.key in start and now.key not in forgotten:
                        before, excess = start[now.key], start[now.key]
                        excess.subtract(now)
                        before.subtract(excess)
                        lowered[now.key] = Fields(encode_series(before))
                start.items_by_key = lowered
            self._put(user, window, pack(opened.to_fields()), None)

    def listing(self, user: int) -> bytes:
        windows = (window for window in self._tables.of(user) if window.serves is None)
        return pack({"windows": [window.to_fields() for window in windows]})

    def forget(self, user: int, name: str | None) -> None:
        """Delete the named window, or all of the user's windows if `name` is None."""
        if name is not None:
            self._require(user, name)
        with self._state.totals.freeing(), self._state.totals.transaction():
            self._tables.remove(user, name)
        for key in [key for key in self._commands if key[0] == user and name in (None, key[1])]:
            del self._commands[key]

    def _require(self, user: int, name: str) -> Window:
        if window := self._tables.find(user, name):
            return window
        raise RefusedError(
            errno.ENOENT, f"there is no window {name}", "`shmprof window list` shows yours."
        )

    def _opened(self, user: int, window: Window) -> OpenWindow:
        return OpenWindow.read(self._tables.reading(user, window.name), self._state.builds.layout)

    def _put(
        self, user: int, window: Window, reading: bytes, roster: Roster | None, replaces: str = ""
    ) -> Window:
        # A test suite does this twice for each test, so syncing is left to the next sweep.
        with self._state.totals.without_sync(), self._ledger.transaction():
            self._tables.remove(user, replaces)
            window = replace(window, size=self._tables.put(user, window, reading, roster))
        for name in (replaces, window.name):
            self._commands.pop((user, name), None)
        if window.tag and window.stopped_at is None:
            self._commands[user, window.name] = window
        return window

    def _read(self, view: View, opened: OpenWindow, number: int, tally: Tally) -> Iterable[Series]:
        """The present counts of one of a window's accounts."""
        if (scope := opened.scope) is None:
            return self._ledger.series(view, tally)
        view = view.selecting(view.selector)
        view.regions = [one for one in view.regions if scope.account_of(one) == number]
        own = [one for one in view.regions if scope.command.is_own(one.writer.tags, one.own_pid)]
        view.reported = dict.fromkeys(own, scope.command.reports or "")
        for region in own:
            if set(region.builds.values()) <= {scope.command.reports}:
                view.regions.remove(region)
                losses = self._readings.losses_of_first_module(region)
                tally.losses += losses
                tally.ongoing += losses
        view.reads_totals, ended = False, opened.accounts[number].ended
        if number == OURS:
            tally.losses += self._ledger.saved_losses(view)
        stale = ended.forgotten(self._state.totals.saved_epoch)
        tally.losses += map(_forgotten, stale)
        kept = (ended[key] for key in ended if key not in stale)
        return _added(self._ledger.series(view, tally), kept)

    def _so_far(
        self, view: View, opened: OpenWindow, window: Window, losses: list[Loss]
    ) -> Iterator[Series]:
        """Yield what has run in the window. Idle series are included if their process runs."""
        tally, ended = Tally(), list[Loss]()
        period = (window.started_at, window.stopped_at or time.time())
        accounts = opened.accounts[: 1 if _has_own(view, opened) else 2]
        ours, *theirs = (
            series_since(self._read(view, opened, number, tally), account.start, period, ended)
            for number, account in enumerate(accounts)
        )
        for series in _added(ours, *theirs) if theirs else ours:
            drop_inherited(series)
            at_start = (one.start.items_by_key.get(series.key) for one in accounts)
            times = (one.get("since", float) for one in at_start if one)
            series.since = min(times, default=series.since)
            if series.key in tally.running or series.has_counted:
                if 0 < series.until < window.started_at:
                    # A restart lost sight of it, but any counts prove that it ran in the window.
                    series.until = window.started_at if series.has_counted else 0.0
                series.until = min(series.until, period[1])
                yield series
        losses += losses_since(tally.losses, opened.losses)
        losses += ended + opened.forgotten


def _running_since(view: View, scope: Scope, account: int) -> dict[SeriesKey, float]:
    """When the oldest running process of each series attached."""
    running = (one for one in view.regions if one not in view.ended)
    return {
        SeriesKey(region.writer.source, build): region.writer.attached_at
        for region in sorted(running, key=lambda one: -one.writer.attached_at)
        if scope.account_of(region) == account
        for build in region.builds
    }


def _is_alone(view: View, command: Command) -> bool:
    return all(
        command.is_own(one.writer.tags, one.own_pid) and {*one.builds.values()} <= {command.reports}
        for one in view.regions
        if one not in view.ended
    )


def _forgotten(key: SeriesKey) -> Loss:
    return Loss(key.source, LossKind.FORGOTTEN, time.time())


def _has_own(view: View, opened: OpenWindow) -> bool:
    scope = opened.scope
    if scope is None or opened.has_own or scope.has_own_process:
        return True
    return any(scope.tag in region.writer.tags for region in view.regions)


def _added(many: Iterable[Series], few: Iterable[Series]) -> Iterator[Series]:
    """Only the second are all held at once."""
    waiting = {one.key: one for one in few}
    for series in many:
        if other := waiting.pop(series.key, None):
            series.add(other)
        yield series
    yield from waiting.values()
