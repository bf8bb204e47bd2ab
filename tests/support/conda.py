"""Programs that Debian lacks, from conda-forge. Each goes into .cache when first needed."""

import fcntl
import functools
import shutil

from tests.support.commands import ROOT, run

CACHE = ROOT / ".cache" / "conda"


@functools.cache
def programs_of(package, *companions):
    """The bin directory of an environment that has `package`, given as NAME or NAME=VERSION."""
    prefix = CACHE / package.replace("=", "-")
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            assert shutil.which("micromamba"), f"install micromamba, which fetches {package}"
            shutil.rmtree(prefix, ignore_errors=True)
            run(
                "micromamba",
                "create",
                "-qy",
                "-p",
                prefix,
                "-c",
                "conda-forge",
                package,
                *companions,
            )
            (prefix / "complete").touch()
    return prefix / "bin"
