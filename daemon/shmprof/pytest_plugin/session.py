"""
The plugin's hooks. With xdist, the workers keep the windows, and the controller chooses tests.
"""

import contextlib
import os
from collections.abc import Generator
from typing import Any

import pytest

from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.pytest_plugin import helpers
from shmprof.pytest_plugin.recorder import Recorder, window_name
from shmprof.pytest_plugin.settings import Settings

Wrapper = Generator[None, object, None]

_NAME = pytest.StashKey[str]()
_WHY_EMPTY = (
    "Name installed code with --shmprof-source. On Python 3.11, leave out --cov and debuggers. "
    "`shmprof ps` lists the other processes."
)
_VARIABLES = (
    "PYTHONPATH",
    *(f"SHMPROF_{name}" for name in ("SOCKET", "PYTHON", "PYTHON_SOURCE", "PYTHON_PACKAGE")),
)


class Session:
    """Owns the run's recorder and its daemon, if it has one, on pytest's main thread."""

    def __init__(self, config: pytest.Config, options: object) -> None:
        self._config, self._settings = config, Settings.of(config, options)
        self._resources, self._collection = contextlib.ExitStack(), contextlib.ExitStack()
        config.add_cleanup(self._resources.close)
        self._recorder: Recorder | None = None
        self._choice = helpers.Choice([], [])
        self._skipped: set[str] = set()
        self._has_daemon = False
        self._running, self._has_failed = "", False
        self._notes: list[str] = []
        if self._settings.records:
            self._start_recording()

    def _start_recording(self) -> None:
        settings, socket = self._settings, self._settings.socket
        self._resources.callback(_restore, {key: os.environ.get(key) for key in _VARIABLES})
        if settings.is_private:
            socket = os.environ["SHMPROF_SOCKET"] = self._resources.enter_context(
                helpers.own_daemon()
            )
        self._recorder = recorder = Recorder(settings, socket)
        self._resources.callback(recorder.close)
        try:
            recorder.ask(lambda one: one.path)
        except ShmprofError:
            return  # a fixture may start it, so each window will cover only its test's own call
        self._has_daemon = True
        self._resources.enter_context(self._collection)
        self._collection.enter_context(recorder.collection())
        if settings.measures_itself:
            try:
                recorder.measure_this_process()
            except ShmprofError as error:
                raise pytest.UsageError(f"--shmprof: {error}") from None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if worker := getattr(self._config, "workerinput", None):
            self._choice = helpers.Choice(worker["shmprof_unaffected"], [])
            return
        if getattr(self._config.option, "tx", None):
            self._collection.close()  # the workers do their own, and must not inherit its tag
        if self._settings.revision:
            self._choice = helpers.choose(self._settings)
            if self._recorder:
                self._recorder.take_doubt()  # that child was our own

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["shmprof_unaffected"] = self._choice.unaffected

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """This comes before xdist adds the names of groups to the tests' ids."""
        unaffected = set(self._choice.unaffected)
        for item in items:
            item.stash[_NAME] = window_name(item.nodeid)
        if skipped := [item for item in items if item.stash[_NAME] in unaffected]:
            self._skipped = {item.stash[_NAME] for item in skipped}
            items[:] = [item for item in items if item.stash[_NAME] not in unaffected]
            self._config.hook.pytest_deselected(items=skipped)

    def pytest_collection_finish(self) -> None:
        self._collection.close()

    def _test(self, item: pytest.Item, is_wanted: bool) -> contextlib.AbstractContextManager[None]:
        if not (self._recorder and is_wanted):
            return contextlib.nullcontext()
        return self._recorder.test(item.stash.get(_NAME, item.nodeid), str(item.path))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper:
        self._running, self._has_failed = item.nodeid, False
        with self._test(item, self._has_daemon):
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        with self._test(item, not self._has_daemon):
            outcome: Any = yield
            if self._recorder and not self._has_daemon:
                self._recorder.has_finished = outcome.excinfo is None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._recorder and (report.failed or report.skipped or report.when == "call"):
            self._has_failed |= report.failed
            self._recorder.has_finished = not self._has_failed

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Wrapper:
        if not (self._recorder and self._has_daemon) or request.scope == "function":
            yield
            return
        # Its scope and its place both limit which tests can use it, and a plugin's has no place.
        names = (request.node.nodeid, fixturedef.baseid)
        serves = max((one for one in names if self._running.startswith(one)), key=len, default="")
        with self._recorder.set_up(f"the fixture {fixturedef.argname}", serves):
            yield

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        said = getattr(node, "workeroutput", {}).get("shmprof")
        if said:
            self._skipped.update(said["skipped"])
        if said and (recorder := self._recorder):
            recorder.kept += said["kept"]
            recorder.with_counts += said["with_counts"]
            recorder.failures += said["failures"]
            recorder.notes += said["notes"]

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._collection.close()
        if recorder := self._recorder:
            recorder.finish()
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            tallies = ("kept", "with_counts", "failures", "notes") if recorder else ()
            output["shmprof"] = {name: getattr(recorder, name) for name in tallies}
            output["shmprof"]["skipped"] = sorted(self._skipped)
            return
        if self._skipped and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
        if recorder and recorder.kept and self._settings.file:
            self._save(recorder, self._settings.file)
        has_failed = recorder and (recorder.failures or self._notes)
        if has_failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _save(self, recorder: Recorder, path: str) -> None:
        from shmprof.pytest_plugin.saving import save_windows

        try:
            data = recorder.ask(lambda one: one.snapshot_file(windows=True))
            save_windows(data, path, self._skipped)
        except ShmprofError as error:
            self._notes.append(f"the windows are not saved: {error}")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        def say(text: str, **colour: bool) -> None:
            terminalreporter.write_line(printable(f"shmprof: {text}"), **colour)

        for note in self._choice.notes:
            say(note)
        if self._settings.revision:
            tests, were = ("test is", "was") if len(self._skipped) == 1 else ("tests are", "were")
            say(f"{len(self._skipped)} {tests} not affected by the changes, and {were} left out.")
        if not (recorder := self._recorder):
            return
        for note in dict.fromkeys(recorder.notes):
            say(note, yellow=True)
        if recorder.kept and not recorder.with_counts:
            say(f"nothing was measured in any of the {recorder.kept} tests. {_WHY_EMPTY}", red=True)
        elif recorder.kept and not self._notes:
            place = f" in {os.path.relpath(file)}" if (file := self._settings.file) else ""
            kept = f"{recorder.kept} window{'s' * (recorder.kept != 1)} kept"
            say(f"{kept}{place}. Try `shmprof window list --ran FUNCTION`.")
        if recorder.failures:
            say(f"{len(recorder.failures)} tests have no window: {recorder.failures[0]}", red=True)
        for note in self._notes:
            say(note, red=True)


def _restore(variables: dict[str, str | None]) -> None:
    for key, value in variables.items():
        if value is None:
            os.environ.pop(key, None)
        else:
            os.environ[key] = value
