"""
Gives each test a window on the programs under test, named by the test's id.

pytest loads this in every run, so it imports nothing more until it is asked for.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from shmprof.control import Collector


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("shmprof")
    group.addoption(
        "--shmprof", action="store_true", help="Keep what each test runs in attached processes."
    )
    group.addoption("--shmprof-socket", metavar="PATH", help="Default: as for `shmprof`.")
    group.addoption("--shmprof-name", metavar="NAME", help="Only processes with this name.")
    group.addoption(
        "--shmprof-label",
        action="append",
        default=[],
        metavar="K=V",
        help="Only processes with this label. May be repeated.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("shmprof"):
        config.pluginmanager.register(_Windows(config), "shmprof-windows")


class _Windows:
    """A window covers the test's own call. Fixtures may start the daemon and the server."""

    def __init__(self, config: pytest.Config) -> None:
        from shmprof.protocol.errors import ShmprofError
        from shmprof.protocol.source import parse_labels

        try:
            self._labels = dict(parse_labels(config.getoption("shmprof_label")))
        except ShmprofError as error:
            raise pytest.UsageError(f"--shmprof-label: {error}") from None
        # Tests that run at once would be in each other's windows, and even a lone worker could
        # not fail the run for a window that is missing.
        if getattr(config.option, "tx", None):
            raise pytest.UsageError("--shmprof cannot go with the workers of xdist. Add -n 0.")
        socket = config.getoption("shmprof_socket")
        self._socket = socket and str(config.invocation_params.dir / socket)
        self._name = config.getoption("shmprof_name")
        self._kept = 0
        self._failures: list[str] = []

    def _ask(self, request: Callable[[Collector], object]) -> bool:
        """No test fails for the daemon's sake. The run does, at its end."""
        from shmprof.control import Collector
        from shmprof.protocol.errors import ShmprofError

        try:
            with Collector.connect(self._socket) as collector:
                request(collector)
        except ShmprofError as error:
            self._failures.append(str(error))
            return False
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, None]:
        name = item.nodeid.encode(errors="backslashreplace").decode()
        is_open = self._ask(
            lambda one: one.start_window(name, self._name, self._labels, restart=True)
        )
        yield
        self._kept += is_open and self._ask(lambda one: one.stop_window(name))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._failures and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        from shmprof.protocol.text import printable

        if self._kept:
            terminalreporter.write_line(
                f"shmprof: {self._kept} windows kept. Try `shmprof window list --ran FUNCTION`."
            )
        if self._failures:
            said = f"shmprof: {len(self._failures)} tests have no window: {self._failures[0]}"
            terminalreporter.write_line(printable(said), red=True)
