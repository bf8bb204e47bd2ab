"""Daemons and instrumented programs that a test starts, talks to and ends."""

import contextlib
import os
import signal
import sqlite3
import subprocess
import threading
import time
from collections import defaultdict
from pathlib import Path

from shmprof.control import Collector
from shmprof.formats.functions import list_functions
from tests.support.commands import SHMPROF, environment


def calls_in(snapshot):
    """Calls by function, over all series. A static function goes by its bare name."""
    calls = {}
    for functions in list_functions(snapshot):
        for name, count in zip(functions.names, functions.counts, strict=True):
            bare = name.replace(";", ":").rpartition(":")[2]
            calls[bare] = calls.get(bare, 0) + count
    return calls


def sites_in(snapshot, function):
    """The value sites of a function in the one series that has it."""
    (sites,) = [
        functions.sites(functions.names.index(function))
        for functions in list_functions(snapshot)
        if function in functions.names
    ]
    return sites


def loss_kinds(holder):
    return sorted(loss.kind for loss in holder.losses)


def wait_until(condition):
    """For what gives no signal. The test's own timeout ends a wait that never succeeds."""
    while not (result := condition()):
        time.sleep(0.01)
    return result


@contextlib.contextmanager
def database(daemon, name):
    with contextlib.closing(sqlite3.connect(daemon.state / name)) as connection, connection:
        yield connection


def _is_blank(fds):
    with contextlib.suppress(FileNotFoundError):
        if len(fds) == 2:
            with fds[0].open("rb") as file:
                return not any(file.read(8))
    return False


class Daemon:
    """A `shmprof daemon` with its socket and state in `directory`. It can be started again."""

    def __init__(self, directory, backing="memfd", config="", options=(), prefix=(), env=None):
        self.directory = Path(directory)
        self.directory.mkdir(exist_ok=True)
        self.socket = str(self.directory / "socket")
        self.state = self.directory / "state"
        self.env = {"SHMPROF_SOCKET": self.socket}
        self.arguments = ["daemon", "--socket", self.socket, "--state-dir", str(self.state)]
        self.arguments += ["--backing", backing, *map(str, options)]
        if config:
            (self.directory / "config.toml").write_text(config)
            self.arguments += ["--config", str(self.directory / "config.toml")]
        self._prefix, self._env = prefix, env or {}
        self.process = None
        self.log = []

    def _spawn(self, **popen):
        return subprocess.Popen(
            [*self._prefix, SHMPROF, *self.arguments],
            env=environment(**self._env),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            **popen,
        )

    def start(self, **popen):
        self.process = self._spawn(**popen)
        for line in self.process.stderr:
            self.log.append(line)
            if "listening on" in line:
                break
        else:
            raise AssertionError("".join(self.log))
        self._logger = threading.Thread(target=self.log.extend, args=[self.process.stderr])
        self._logger.start()
        return self

    def stop(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(number)
            self.process.send_signal(signal.SIGCONT)
        status = self.process.wait()
        self._logger.join()
        self.process.stderr.close()
        return status

    def kill(self):
        self.stop(signal.SIGKILL)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        threads = Path(f"/proc/{self.process.pid}/task")
        wait_until(lambda: all("(stopped)" in one.read_text() for one in threads.glob("*/status")))

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def snapshot(self, **select):
        with Collector.connect(self.socket) as collector:
            return collector.snapshot(**select)

    def ps(self, **select):
        with Collector.connect(self.socket) as collector:
            return collector.processes(**select)

    def forget(self, **select):
        with Collector.connect(self.socket) as collector:
            return collector.forget(**select)

    def calls(self, **select):
        return calls_in(self.snapshot(**select))

    def targets(self, function="dispatch", **select):
        """[(target, count)] of a function's one value site, which must be exact."""
        (site,) = sites_in(self.snapshot(**select), function)
        assert site.error == 0
        return site.values

    def held_regions(self):
        self.ps()  # after which it has closed its copy of each descriptor that it has sent
        return self._open_regions()

    def _memfds(self):
        """The daemon's descriptors of regions, by inode."""
        links = defaultdict(list)
        for fd in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if "shmprof-region" in os.readlink(fd):
                    links[fd.stat().st_ino].append(fd)
        return links

    def blanks(self):
        """The inodes of unwritten regions whose writer's descriptor the daemon still has."""
        return {inode for inode, fds in self._memfds().items() if _is_blank(fds)}

    def _open_regions(self):
        return [fd for fds in self._memfds().values() if not _is_blank(fds) for fd in fds]

    def wait_for_folds(self, left=0):
        self.ps()  # so that it holds the regions that children have announced
        wait_until(lambda: len(self._open_regions()) <= left)
        with Collector.connect(self.socket) as collector:
            collector.status()  # queues behind the fold

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self.remove_shared_memory()
        assert not any("Traceback" in line for line in self.log), "".join(self.log)

    def remove_shared_memory(self):
        """Regions of processes that outlived the daemon would stay in /dev/shm."""
        for path in self.shared_memory():
            path.unlink()

    def shared_memory(self):
        with contextlib.suppress(sqlite3.Error):
            uri = f"file:{self.state}/totals.db?mode=ro"
            with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
                (instance,) = database.execute("SELECT id FROM instance").fetchone()
            return list(Path("/dev/shm").glob(f"shmprof-region-{instance}-*"))
        return []


class Driver:
    """A running tests/programs/driver.c. Calling it sends a command and returns the answer."""

    def __init__(self, *command, env=None, **popen):
        self.process = subprocess.Popen(
            [str(word) for word in command],
            env=environment(**(env or {})),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **popen,
        )
        self.pid = self.process.pid

    def tell(self, *words):
        self.process.stdin.write(" ".join(map(str, words)) + "\n")
        self.process.stdin.flush()

    def answer(self):
        line = self.process.stdout.readline()
        assert line, f"it ended with {self.process.wait()}: {self.process.stderr.read()}"
        return int(line)

    def __call__(self, *words):
        self.tell(*words)
        return self.answer()

    def do(self, *commands):
        for command in commands:
            assert (answer := self(command)) == 0, f"{command}: {answer}"
        return self

    def finish(self):
        """Wait for it and all its descendants. Returns its status and what it wrote to stderr."""
        _, errors = self.process.communicate()
        return self.process.returncode, errors

    def kill(self):
        if not self.process.stdout.closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.finish()
