"""Counts that go from a sandbox to a store, and are read where there is nothing but a clone."""

import contextlib
import os
import re
import shutil
from pathlib import Path

from tests.support.commands import SHMPROF, run, shmprof
from tests.support.genhtml import assert_genhtml_takes
from tests.support.projects import git


def sandbox(*options, measuring=()):
    """How a command starts that sees the system's libraries and what the options add."""
    command = [
        SHMPROF,
        "run",
        "--fd",
        *measuring,
        "--",
        "bwrap",
        "--unshare-all",
        "--die-with-parent",
    ]
    for path in filter(os.path.exists, ["/usr", "/lib", "/lib64"]):
        command += ["--ro-bind", path, path]
    return [*command, "--dev", "/dev", *options]


def stripped_in_sandbox(binary):
    """The command that runs a stripped copy. It shares one directory with us, the current one."""
    run("strip", binary, "-o", binary.name)
    return [*sandbox("--bind", Path.cwd(), "/srv", "--chdir", "/srv"), f"/srv/{binary.name}"]


@contextlib.contextmanager
def _out_of_reach(top):
    """Other tests need the same build, so it comes back."""
    hidden = top.rename(top.with_name(f"{top.name}.hidden"))
    try:
        yield
    finally:
        hidden.rename(top)


def read_in_a_clone(daemon, top, page_has, *tolerated, generated=()):
    """
    Returns the lcov file, with the clone's paths turned back into those below `top`, and what the
    export said. Some page of the report must have the text `page_has`. Only the files that
    the build has `generated` may lack their source.
    """
    clone, tools = Path("elsewhere/clone").absolute(), Path("tools").absolute()
    shmprof("push", "--to", "store", env=daemon.env)
    daemon.stop()
    git("clone", "-q", top, clone, cwd=".")
    tools.mkdir()
    (tools / "git").symlink_to(shutil.which("git"))
    options = {"cwd": clone, "env": {"PATH": tools}}
    with _out_of_reach(top):
        shmprof("pull", "--from", Path("store").absolute(), "-o", "../counts", **options)
        exported = shmprof("export", "--format", "lcov", "-o", "../lcov", "../counts", **options)
        shmprof("report", "--html", "../html", "../counts", **options)
        assert_genhtml_takes("elsewhere/lcov", *tolerated)
    pages = [path.read_text() for path in Path("elsewhere/html").rglob("*.html")]
    assert any(page_has in page for page in pages)
    lacking = [page for page in pages if "The source was not found" in page]
    titles = [re.search("<title>(.*)</title>", page)[1] for page in lacking]
    assert all(any(name in title for name in generated) for title in titles), titles
    text = Path("elsewhere/lcov").read_text()
    assert text.count("SF:") == text.count(f"SF:{clone}/")
    return text.replace(f"SF:{clone}/", f"SF:{top}/"), exported.stderr


def below(top, facts):
    return {key: value for key, value in facts.items() if key[0].startswith(f"{top}/")}
