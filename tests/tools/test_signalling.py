"""Telling a process to attach."""

import sys
import time

from shmprof.launch import signalling
from shmprof.protocol.region import REGION_NAME
from tests.support.python import write

# As libshmprof's handler does, this one maps the region with the signal blocked. Then it pauses.
HALFWAY = f"""
    import mmap, os, select, signal
    def map_named(name):
        os.ftruncate(fd := os.memfd_create(name), 4096)
        mappings.append(mmap.mmap(fd, 4096))
    def attach(number, frame):
        signal.pthread_sigmask(signal.SIG_BLOCK, [number])
        map_named({REGION_NAME!r})
        os.read(0, 100)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.write(1, b"0\\n")
    mappings, (woken, wake) = [], os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGUSR2, attach)
    map_named(f"shmprof-signal-{{signal.SIGUSR2:d}}")
    os.write(1, b"0\\n")
    select.select([woken], [], [])
    signal.pause()
"""


def test_it_waits_until_the_counters_have_moved_into_the_region(start, monkeypatch):
    server = start(sys.executable, write("main.py", HALFWAY))
    assert server.answer() == 0
    answers = []

    def between_looks(seconds):
        if signalling.is_attached(server.pid):
            answers.append(server("go on"))
        else:
            sleep(seconds)

    sleep = time.sleep
    with monkeypatch.context() as patch:
        patch.setattr(time, "sleep", between_looks)
        signalling.attach_by_signal(server.pid, 60)
    assert answers == [0]
