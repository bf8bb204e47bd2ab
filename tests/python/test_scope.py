"""Which files a Python process describes to the daemon, and under what paths."""

import hashlib
import os
import zipfile
from pathlib import Path

import pytest

from tests.support.commands import run, shmprof
from tests.support.python import bodies_in, write


def tops_in(daemon):
    return {path: os.path.relpath(one["top"].decode()) for path, one in bodies_in(daemon).items()}


def program(source, search, imports):
    return f"""
        import os, sys, shmprof.client
        sys.path[:1] = map(os.path.abspath, {search!r})
        shmprof.client.attach(source={source!r})
        import {imports}
        """


@pytest.mark.parametrize(
    ("source", "checkout", "top"),
    [
        ("app/src", "app", "app"),
        ("app", None, "app"),
        ("shop.blog", None, "app/src"),
        ("app/src/shop/blog/views.py", None, "app/src"),
        (None, None, "app/src"),
    ],
)
def test_a_file_names_the_top_of_its_project(execute, daemon, source, checkout, top):
    for name in ("__init__.py", "blog/__init__.py", "blog/views.py"):
        write(f"app/src/shop/{name}", "LOADED = True")
    if checkout:
        run("git", "init", "-q", checkout)
    execute(program(source, ["app/src/shop", "app/src"], "shop.blog.views"))
    tops = tops_in(daemon)
    assert tops["app/src/shop/blog/views.py"] == top
    assert tops.get("main.py") == (None if source else ".")


def test_an_installed_package_is_no_part_of_the_checkout_around_it(execute, daemon):
    run("git", "init", "-q")
    write("venv/site-packages/shop/__init__.py", "LOADED = True")
    execute(program("shop", ["venv/site-packages"], "shop"))
    assert tops_in(daemon) == {"venv/site-packages/shop/__init__.py": "venv/site-packages"}


def test_a_link_under_the_source_is_measured_once_under_its_real_path(execute, daemon):
    target = write("outside/real.py", "LOADED = True")
    write("outside/other.py", "LOADED = True")
    os.mkdir("app")
    for name in ("first", "second"):
        Path(f"app/{name}.py").symlink_to(target)
    execute(program("app", ["app", "outside"], "first, second, other"))
    assert tops_in(daemon) == {"outside/real.py": "outside"}


@pytest.mark.parametrize("source", [None, "app.zip", "pkg"])
def test_a_package_in_a_zip_file_has_its_path_and_the_digest_of_its_text(execute, daemon, source):
    text = b"def work():\r\n    return 1\r\n"
    with zipfile.ZipFile("app.zip", "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("pkg/__init__.py", "LOADED = True")
        bundle.writestr("pkg/mod.py", text)
    execute(program(source, ["app.zip"], "pkg.mod"))
    assert bodies_in(daemon)["app.zip/pkg/mod.py"]["digest"] == hashlib.sha256(text).digest()
    assert tops_in(daemon)["app.zip/pkg/mod.py"] == "app.zip"


def test_debians_own_sitecustomize_is_left_out(daemon):
    script = write("main.py", "import os, sitecustomize as it; print(os.readlink(it.__file__))")
    shown = shmprof("run", "--python", "--", "/usr/bin/python3", script, env=daemon.env).stdout
    assert shown.startswith("/etc/python3.")
    assert list(bodies_in(daemon)) == ["main.py"]
