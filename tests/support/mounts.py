"""Real file systems that are small enough to fill."""

import contextlib

from tests.support.commands import run


@contextlib.contextmanager
def small_disk(path, size):
    path.mkdir(parents=True, exist_ok=True)
    run("mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "shmprof-test", path)
    try:
        yield path
    finally:
        run("umount", "--lazy", path)


def fill(path):
    with open(path, "wb", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(4096))
