"""Where to keep what is slow to make, and can be made again."""

import os
import stat
import tempfile


def cache_directory() -> str | None:
    """What lies there is trusted, and even linked into programs, so nobody else may write to it."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    fallback = os.path.join(tempfile.gettempdir(), f"shmprof-cache-{os.geteuid()}")
    for path in (os.path.join(home, "shmprof"), fallback):
        try:
            os.makedirs(path, mode=0o700, exist_ok=True)
            status = os.lstat(path)
        except OSError:
            continue
        private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
        if stat.S_ISDIR(status.st_mode) and private and os.access(path, os.W_OK):
            return os.path.abspath(path)
    return None
