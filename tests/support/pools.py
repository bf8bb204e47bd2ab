"""Bringing a process to the point where its children count in a pool."""

from pathlib import Path

from shmprof.protocol.region import HEADER, Header

# The daemon asks when it gets the 65th child, and the next fork makes the pool.
CHILDREN_BEFORE = 66


def get_pool(daemon, server):
    """Forks CHILDREN_BEFORE children that do no work. A listing makes the daemon read its queue."""
    server.do(f"serve {CHILDREN_BEFORE - 1} 1 pid")
    daemon.ps()
    daemon.freeze()  # so that this child does not find the pool accepted
    server.do("serve 1 1 pid")
    daemon.thaw()
    daemon.ps()
    return server


def pools_of(daemon):
    """The headers of the pools that the daemon holds."""
    headers = []
    for path in daemon.held_regions():
        try:
            with Path(path).open("rb") as file:
                headers.append(Header._make(HEADER.unpack(file.read(HEADER.size))))
        except FileNotFoundError:  # it has just been folded
            continue
    return [header for header in headers if header.pool]
