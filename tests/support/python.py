"""Real interpreters and packages, and Python programs that say in comments what should run."""

import fcntl
import functools
import os
import re
import shutil
import sys
import tarfile
import textwrap
from pathlib import Path

import msgpack

from shmprof.formats.export import to_lines, to_prometheus
from shmprof.protocol.toolchains import PYTHON
from tests.support.commands import ROOT, run
from tests.support.conda import programs_of

CACHE = ROOT / ".cache" / "python"
VERSIONS = PYTHON.tested
OWN_VERSION = "{}.{}".format(*sys.version_info)
# For an interpreter that has no shmprof installed, and whose program imports the client.
CLIENT = {"PYTHONPATH": f"{ROOT}/client:{ROOT}/protocol"}

TOOLS = ["coverage==7.18.0", "greenlet", "gunicorn", "markupsafe", "pytest<9", "trio", "uvicorn"]
# The release, its code and its tests.
PACKAGES = {
    "jinja2": ("3.1.6", "src/jinja2", ["tests"]),
    "click": ("8.2.1", "src/click", ["tests", "-k", "not pager"]),  # those race with `less`
    "hyperframe": ("6.1.0", "src/hyperframe", ["tests", "-k", "not Ping"]),  # so some lines miss
    "pluggy": ("1.6.0", "src/pluggy", ["testing"]),
    "pygments": ("2.19.2", "pygments", ["tests", "--ignore=tests/contrast"]),
}


def interpreter(version):
    return sys.executable if version == OWN_VERSION else programs_of(f"python={version}") / "python"


def _made_once(path, recipe, make):
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        mark = path / "complete"
        if not mark.exists() or mark.read_text() != recipe:
            shutil.rmtree(path, ignore_errors=True)
            make()
            mark.write_text(recipe)
    return path


@functools.cache
def environment_with_tools(version, *more):
    """The interpreter of a virtual environment that has TOOLS from PyPI, and no shmprof."""
    path, wanted = CACHE / "-".join([version, *more]), [*TOOLS, *more]

    def make():
        run(interpreter(version), "-m", "venv", path)
        run(path / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile", *wanted)

    return _made_once(path, " ".join(wanted), make) / "bin/python"


def unpack_suite(name, directory):
    """A copy of a package's source release. Returns its code, and how to have Python test it."""
    release, code, tests = PACKAGES[name]
    download = CACHE / name
    options = ["--quiet", "--no-deps", "--no-binary", name, "--dest", download]
    fetch = [sys.executable, "-m", "pip", "download", *options, f"{name}=={release}"]
    (archive,) = _made_once(download, release, lambda: run(*fetch)).glob("*.tar.gz")
    with tarfile.open(archive) as file:
        file.extractall(directory)
    top = Path(directory) / f"{name}-{release}"
    # Both tools must see the same run.
    (top / "conftest.py").write_text("import random\nrandom.seed(0)\n")
    arguments = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "-W", "ignore", *tests]
    env = {"PYTHONPATH": (top / code).parent, "PYTHONHASHSEED": 0, "PYTHONDONTWRITEBYTECODE": ""}
    return top / code, arguments, {"cwd": top, "env": env}


def write(path, text):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def lines_of(snapshot):
    """Each file's lines by its base name, and the remarks."""
    lines, remarks = to_lines(snapshot)
    return {Path(path).name: file for path, file in lines.items()}, remarks


def bodies_in(daemon):
    """Each file's body by its path from the current directory. No path may come twice."""
    bodies = [msgpack.unpackb(one.body()) for one in daemon.snapshot().manifests.values()]
    files = [(os.path.relpath(os.fsdecode(one["path"])), one) for one in bodies if "path" in one]
    assert len(dict(files)) == len(files)
    return dict(files)


def assert_as_marked(snapshot, *paths):
    """Check each line that ends in `# ran`, `# missed`, `# unknown` or a count such as `# 3`."""
    files, remarks = lines_of(snapshot)
    assert remarks.gaps == []
    for path in map(Path, paths):
        file, expected, found = files[path.name], {}, {}
        for number, text in enumerate(path.read_text().splitlines(), 1):
            if mark := re.search(r"# (ran|missed|unknown|\d+)$", text):
                count = file.lines.get(number)
                state = (
                    "unknown"
                    if number in file.unknown
                    else {None: None, 0: "missed"}.get(count, "ran")
                )
                expected[number, text.strip()] = mark[1]
                found[number, text.strip()] = str(count) if mark[1].isdigit() else state
        assert expected
        assert found == expected


def samples_in(snapshot):
    """The export's samples as the Prometheus client's parser reads them, without `process`."""
    from prometheus_client.parser import text_string_to_metric_families

    samples = {}
    for family in text_string_to_metric_families(to_prometheus(snapshot)[0].decode()):
        for name, labels, value, *_ in family.samples:
            rest = ",".join(f"{key}={labels[key]}" for key in sorted(labels) if key != "process")
            key = f"{name}{{{rest}}}" if rest else name
            samples[key] = samples.get(key, 0) + value
    return samples
