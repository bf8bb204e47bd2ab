"""Real programs from Debian, fetched when a test needs them and kept in .cache."""

import fcntl
import os
import platform
import re
import shutil
from pathlib import Path

from tests.support.commands import ROOT, run
from tests.support.compilers import CLANG
from tests.support.projects import commit

CACHE = ROOT / ".cache" / "debian"


def _apt(kind, *arguments, cwd, options=(), suite=""):
    """apt-get with lists of our own, so that it needs no rights and changes nothing."""
    home = CACHE / f"apt-{kind}{suite}"
    for directory in ("lists/partial", "sources"):
        (home / directory).mkdir(parents=True, exist_ok=True)
    for path in [Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("*")]:
        if path.is_file() and "debian" in (text := path.read_text()):
            text = re.sub(r"(?m)^(Types: )?deb(?=\s)", rf"\g<1>{kind}", text)
            text = text.replace(_own_suite(), suite) if suite else text
            (home / "sources" / path.name).write_text(text)
    settings = [f"Dir::Etc::SourceParts={home}/sources", f"Dir::Etc::SourceList={home}/none"]
    settings += [f"Dir::State::Lists={home}/lists", f"Dir::Cache={home}", *options]
    settings += ["APT::Sandbox::User=root"] if os.geteuid() == 0 else []
    command = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
    run(*command, "update", status=None)
    run(*command, *arguments, cwd=cwd)


def _own_suite():
    return platform.freedesktop_os_release()["VERSION_CODENAME"]


def _cached(name, fetch):
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / name).exists():
            scratch = CACHE / "partial"
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir()
            fetch(scratch).rename(CACHE / name)
    return CACHE / name


def source_of(package, destination):
    """Copy a source package, with Debian's patches applied. NAME/SUITE chooses its version."""

    def fetch(scratch):
        _apt("deb-src", "source", package, cwd=scratch)
        return next(path for path in scratch.iterdir() if path.is_dir())

    return Path(
        shutil.copytree(_cached(package.partition("/")[0], fetch), destination, symlinks=True)
    )


def files_of(package, architecture, suite=""):
    """The unpacked files of a package for another architecture, or from another release."""

    def fetch(scratch):
        options = [f"APT::Architecture={architecture}", f"APT::Architectures::={architecture}"]
        _apt(
            "deb",
            "download",
            f"{package}:{architecture}",
            cwd=scratch,
            options=options,
            suite=suite,
        )
        run("dpkg-deb", "-x", *scratch.glob("*.deb"), scratch / "files")
        return scratch / "files"

    return _cached(f"{package}-{architecture}{suite}", fetch)


def files_of_all(name, packages, suite=""):
    """The files of several packages for this machine, unpacked into one tree."""

    def fetch(scratch):
        _apt("deb", "download", *packages, cwd=scratch, suite=suite)
        for package in scratch.glob("*.deb"):
            run("dpkg-deb", "-x", package, scratch / "files")
        return scratch / "files"

    return _cached(f"{name}-{suite or 'all'}", fetch)


def lua_sources(directory):
    """The flags and the files of Lua's interpreter, from a copy of the source in `directory`."""
    if not (directory / "lua-source").exists():
        source_of("lua5.4", directory / "lua-source")
    (directory / "lua5.4-deb-multiarch.h").write_text('#define DEB_HOST_MULTIARCH "none"\n')
    files = [path for path in (directory / "lua-source/src").glob("*.c") if path.name != "luac.c"]
    return ["-O2", "-w", "-DLUA_USE_POSIX", f"-I{directory}"], sorted(files)


def build_lua(directory, name, *compiler):
    flags, files = lua_sources(directory)
    run(*compiler, *flags, *files, "-lm", "-o", directory / name)
    return directory / name


def redis_in_git(destination):
    commit(source_of("redis", destination), {}, "v1")
    return destination


def build_redis(directory):
    """Redis as it comes, with only its compiler replaced."""
    source = redis_in_git(directory / "redis")
    variables = [f"CC=shmprof cc {CLANG}", "MALLOC=libc", "OPTIMIZATION=-O1", "DEBUG="]
    variables += [
        "CFLAGS=-fprofile-instr-generate -fcoverage-mapping",
        "LDFLAGS=-fprofile-instr-generate",
    ]
    run("make", "-j2", "-C", source / "src", "redis-server", *variables)
    return source / "src" / "redis-server"
