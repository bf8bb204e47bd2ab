"""The state directory, which one daemon at a time owns."""

import contextlib
import fcntl
import os

from shmprof.daemon.state.backings import Backings
from shmprof.daemon.state.builds import Builds
from shmprof.daemon.state.database import RESTORE, StateError
from shmprof.daemon.state.records import Records
from shmprof.daemon.state.reserve import Reserve
from shmprof.daemon.state.totals import TotalsDatabase
from shmprof.transport import address
from shmprof.transport.descriptor import Descriptor


def default_state_directory(socket_path: str) -> str:
    """Each socket gets its own directory, because two daemons cannot share one."""
    if socket_path == address.SYSTEM_SOCKET:
        return "/var/lib/shmprof"
    if socket_path == address.user_socket():
        home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        return os.path.join(home, "shmprof")
    return f"{socket_path}.state"


class State:
    """Owns the directory's lock and everything in it. Each part says which threads may use it."""

    def __init__(self, directory: str, is_kept: bool = True) -> None:
        """State that is not kept is deleted when its daemon ends, so nothing in it is synced."""
        self.directory = os.path.abspath(directory)
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._lock())
            totals, processes = self._path("totals.db"), self._path("processes.db")
            builds = self._path("builds")
            # The databases are created before any manifest, so with manifests they must exist.
            for path in (totals, processes) if os.listdir(builds) else ():
                if not os.path.exists(path) or not os.path.getsize(path):
                    raise StateError(f"{path} is missing or empty", RESTORE)
            self.reserve = Reserve(self._path("reserve"), totals)
            self.reserve.release_if_needed()  # opening a database makes two files beside it
            self.records = Records(processes, self._path("journal"), is_kept)
            stack.callback(self.records.close)
            self.builds = Builds(builds, self.records, is_kept)
            self.totals = stack.enter_context(
                contextlib.closing(
                    TotalsDatabase(totals, self.builds.layout, self.reserve, is_kept)
                )
            )
            self.backings = Backings(self._path("regions"), self.totals.instance)
            self.reserve.restore()
            self.close = stack.pop_all().close

    def sync(self) -> None:
        """Sync the commits that were made without waiting for the disk."""
        self.records.flush()
        self.totals.sync()

    def _path(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def _lock(self) -> Descriptor:
        """Lock the directory. Its mode is left alone, since the user may have supplied it."""
        try:
            for path in (self.directory, self._path("builds"), self._path("regions")):
                os.makedirs(path, mode=0o700, exist_ok=True)
            status = os.stat(self.directory)
            lock = Descriptor(os.open(self.directory, os.O_RDONLY | os.O_DIRECTORY))
        except OSError as error:
            raise StateError(
                f"cannot use {self.directory} for state: {error.strerror}",
                "Choose a --state-dir that you may write to and that has room.",
            ) from error
        if status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o002:
            lock.close()
            raise StateError(
                f"other users can write to {self.directory}",
                "Choose a --state-dir that is the daemon's alone.",
            )
        try:
            fcntl.flock(lock.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise StateError(
                f"another daemon is using {self.directory}",
                "Stop it, or choose another --state-dir.",
            ) from None
        return lock
