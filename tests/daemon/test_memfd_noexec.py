"""The daemon and its clients where the kernel forbids executable memfds."""

import fcntl
import os

import pytest

from shmprof.protocol.messages import Role
from tests.support.client import RawClient
from tests.support.commands import run


def without_executable_memfds(level):
    """The setting belongs to a pid namespace, so the machine's own stays as it is."""
    script = f'echo {level} >/proc/sys/vm/memfd_noexec && exec "$@"'
    return ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", script, "sh"]


def test_programs_count_and_a_reader_cannot_seal_an_answer(root, start_daemon, build):
    if not os.path.exists("/proc/sys/vm/memfd_noexec"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this test needs Linux 6.3")
    prefix = without_executable_memfds(2)
    daemon = start_daemon(prefix=prefix)
    try:
        run(*prefix, build.driver(), "children 2 work 3", env=daemon.env)
        assert (daemon.calls()["handler"], daemon.snapshot().losses) == (6, ())
        with RawClient(daemon.socket) as client:
            client.send("status", Role.CONTROL)
            with client.receive()[1] as answer, pytest.raises(PermissionError):
                fcntl.fcntl(answer.fileno(), fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    finally:
        daemon.kill()  # unshare ignores SIGTERM
