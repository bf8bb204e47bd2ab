"""Asking one process to attach: from the request in its memory to the removal of the script."""

import contextlib
import glob
import re
import time
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from shmprof.launch.remote.interpreter import Interpreter, no_rights
from shmprof.launch.remote.staging import Stage
from shmprof.launch.remote.threads import wake, while_stopped
from shmprof.launch.signalling import read_proc
from shmprof.protocol.errors import ShmprofError

POLL_SECONDS = 0.01
_LAST_SECONDS = 2.0  # for a thread that has taken up the request to open the script


class Orders(NamedTuple):
    """Without `sources`, a process measures those of `if_found` that it has, or else as usual."""

    sources: Sequence[str]
    if_found: Sequence[str]
    options: Mapping[str, object]


def status_field(pid: int, name: str, file: str = "status") -> list[str]:
    found = re.search(rb"(?m)^%s:(.*)$" % name.encode(), read_proc(pid, file))
    return found[1].decode().split() if found else []


class Request:
    """
    Every thread is asked, since any of them may be the next to run Python. Whatever the outcome,
    `close` leaves nothing that could happen later.
    """

    def __init__(self, pid: int, orders: Orders) -> None:
        self.pid = pid
        self._asked: dict[int, int] = {}
        with contextlib.ExitStack() as resources:
            self._interpreter = Interpreter(pid)
            resources.callback(self._interpreter.close)
            self._stage = Stage(pid)
            resources.callback(lambda: self._stage.close(is_needed=not self._withdraw()))
            self._stage.fill(self._inner_id(pid), int(status_field(pid, "Uid")[-1]), *orders)
            try:
                while_stopped(self._python_threads(), self._ask)
            except PermissionError:
                if tracer := int(status_field(pid, "TracerPid")[0]):
                    raise ShmprofError(
                        f"process {pid} is being traced by process {tracer}",
                        "End that debugger, and try again.",
                    ) from None
                raise no_rights(pid) from None
            self.close = resources.pop_all().close

    def _inner_id(self, thread: int) -> int:
        """A process in a container knows its threads by other ids."""
        return int((status_field(self.pid, "NSpid", f"task/{thread}/status") or [str(thread)])[-1])

    def _python_threads(self) -> list[int]:
        self._outer_ids = {}
        for path in glob.glob(f"/proc/{self.pid}/task/*"):
            thread = int(path.rpartition("/")[2])
            with contextlib.suppress(ShmprofError):  # it has ended
                self._outer_ids[self._inner_id(thread)] = thread
        inner = self._outer_ids.keys() & self._interpreter.threads().values()
        return [self._outer_ids[one] for one in inner]

    def _states_of(self, stopped: Collection[int]) -> dict[int, int]:
        threads = self._interpreter.threads().items()
        return {state: one for state, one in threads if self._outer_ids.get(one) in stopped}

    def _ask(self, stopped: Collection[int]) -> None:
        for state, thread in self._states_of(stopped).items():
            self._asked[state] = thread
            self._interpreter.ask(state, self._stage.script)
        wake(stopped, self.pid)

    def _is_pending(self, state: int) -> bool:
        return self._interpreter.is_asked(state, self._stage.script)

    def _living(self) -> list[int]:
        return [state for state, _ in self._asked.items() & self._interpreter.threads().items()]

    def _take_back(self, stopped: Collection[int]) -> None:
        for state in filter(self._is_pending, self._states_of(stopped)):
            self._interpreter.withdraw(state)
            self._asked.pop(state, None)

    def _withdraw(self) -> bool:
        """Returns whether no thread can need the files any more."""
        try:
            pending = {self._asked[state] for state in filter(self._is_pending, self._living())}
            if pending:
                while_stopped([self._outer_ids[one] for one in pending], self._take_back)
            deadline = time.monotonic() + _LAST_SECONDS
            while time.monotonic() < deadline:
                living, (runs, answer) = self._living(), self._stage.read()
                if runs >= len(living) and (answer is not None or not runs):
                    return not any(map(self._is_pending, living))
                time.sleep(POLL_SECONDS)
        except ProcessLookupError:
            return True
        except OSError:
            pass
        return False

    def answer(self) -> str | None:
        """The script's, once there is one. Raises ProcessLookupError if none can come."""
        if (answer := self._stage.read()[1]) is None:
            self._interpreter.check_alive()
        return answer

    def why_silent(self) -> ShmprofError:
        if self._stage.read()[0]:
            return ShmprofError(
                f"process {self.pid} has begun to attach, and has not finished",
                "`shmprof ps` shows it once it has. Give a longer --timeout to wait for that.",
            )
        if status_field(self.pid, "State")[0] in "Tt":
            return ShmprofError(f"process {self.pid} is stopped", "Let it go on, and try again.")
        if self._asked and not all(map(self._is_pending, self._living())):
            return ShmprofError(
                f"process {self.pid} took the request, and did not run the script",
                "An audit hook or a sandbox may forbid that, and its standard error then says so.",
            )
        return ShmprofError(
            f"process {self.pid} ran no Python code in the time given, so it has not attached",
            "It waits in a call that cannot be ended safely, such as for a lock. Try again with a "
            "longer --timeout, and give it some work meanwhile.",
        )
