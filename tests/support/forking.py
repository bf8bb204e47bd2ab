"""
Commands and daemons that are forked after their imports, which are most of their cost.

A command starts its own interpreter if it gets input, descriptors, another user or variables that
an import might read, if another program starts it, or if its test is marked `unforked`. One such
test runs every command and format. `UNFORKED=1 make test` forks nothing.
"""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading

from tests.support.commands import PROGRAMS, SHMPROF, environment, execute
from tests.support.processes import Daemon

# A fork may differ from the server in these variables, which no import reads.
_READ_LATE = ("SHMPROF_", "XDG_", "LLVM_", "GCOV", "PATH", "PYTEST_")


def _read_early(env):
    return {name: value for name, value in env.items() if not name.startswith(_READ_LATE)}


class ForkServer:
    def __init__(self):
        self._lock = threading.Lock()
        self._user, self._early = os.geteuid(), _read_early(environment())
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", PROGRAMS / "python/fork_server.py"],
                env=environment(OPENBLAS_NUM_THREADS=1),  # as `shmprof` sets before it imports
                stdin=theirs,
                stdout=subprocess.PIPE,  # Python notes at startup whether it can seek in it
                cwd="/",
            )

    def ask(self, *request, descriptors=()):
        with self._lock:
            socket.send_fds(self._channel, [json.dumps(request).encode()], descriptors)
            answer = self._channel.recv(100)
        assert answer, f"the fork server ended with {self._process.wait()}"
        return json.loads(answer)

    def execute(self, command, env, **options):
        """As `commands.execute`, which gets whatever a fork would not do in the same way."""
        if (
            options.keys() - {"cwd"}
            or shutil.which(command[0], path=env["PATH"]) != SHMPROF
            or (os.geteuid(), _read_early(env)) != (self._user, self._early)
        ):
            return execute(command, env, **options)
        process = Forked(self, command[1:], env, **options)
        try:
            output, errors = process.communicate()
        finally:
            process.send_signal(signal.SIGKILL)  # if the test's time is up
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def close(self):
        self._channel.close()
        self._process.communicate()


class Forked:
    """A `shmprof` command with no input, and with as much of Popen as the tests use."""

    def __init__(self, server, arguments, env, cwd=None):
        self._server, self.returncode = server, None
        ours, theirs = zip(os.pipe(), os.pipe(), strict=True)
        streams = [os.open(os.devnull, os.O_RDWR), *theirs]
        directory = os.path.join(os.getcwd(), cwd or "")
        self.pid = server.ask("fork", [SHMPROF, *arguments], directory, env, descriptors=streams)
        for descriptor in streams:
            os.close(descriptor)
        self.stdout, self.stderr = (os.fdopen(one, errors="surrogateescape") for one in ours)

    def poll(self):
        if self.returncode is None:
            self.returncode = self._server.ask("poll", self.pid)
        return self.returncode

    def wait(self):
        if self.returncode is None:
            with open(os.pidfd_open(self.pid), "rb") as process:
                ending = select.poll()
                ending.register(process, select.POLLIN)
                ending.poll()
        return self.poll()

    def communicate(self):
        errors = []
        reader = threading.Thread(target=errors.extend, args=[self.stderr], daemon=True)
        reader.start()
        with self.stdout:
            output = self.stdout.read()
        reader.join()
        self.stderr.close()
        self.wait()
        return output, "".join(errors)

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


class ForkedDaemon(Daemon):
    def __init__(self, server, directory, **options):
        super().__init__(directory, **options)
        self._server = server

    def _spawn(self):
        process = Forked(self._server, self.arguments, environment())
        process.stdout.close()
        return process
