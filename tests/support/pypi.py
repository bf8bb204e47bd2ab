"""Large Python packages that few tests need. Each goes into .cache when it is first asked for."""

import fcntl
import functools
import shutil
import sys

from tests.support.commands import ROOT, run

CACHE = ROOT / ".cache" / "pypi" / sys.implementation.cache_tag


@functools.cache
def environment_with(package):
    """The variables with which our Python finds the package."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / package).exists():
            partial = CACHE / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            run(
                sys.executable,
                "-m",
                "pip",
                "install",
                "-q",
                "--no-compile",
                "--target",
                partial,
                package,
            )
            partial.rename(CACHE / package)
    return {"PYTHONPATH": str(CACHE / package)}
