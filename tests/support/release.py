"""A release, installed from git's history into .cache."""

import fcntl
import functools
import shutil
import sys

from tests.support.commands import ROOT, run

FIRST = "72675ab"
CACHE = ROOT / ".cache" / "releases" / sys.implementation.cache_tag


@functools.cache
def installed(commit=FIRST):
    """The directory with its packages. It shares this tree's dependencies."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / commit).exists():
            partial = CACHE / "partial"
            shutil.rmtree(partial, ignore_errors=True)
            (partial / "source").mkdir(parents=True)
            run("git", "-C", ROOT, "archive", "-o", partial / "source.tar", commit)
            run("tar", "-C", partial / "source", "-xf", partial / "source.tar")
            pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
            run(*pip, "--target", partial / "packages", partial / "source")
            (partial / "packages").rename(CACHE / commit)
    return CACHE / commit


def old_environment():
    """With these variables, `shmprof` and every import of it are the first release's."""
    return {"PYTHONPATH": str(installed())}


def old_shmprof(*arguments, env=None, **options):
    return run("shmprof", *arguments, env=old_environment() | (env or {}), **options)
