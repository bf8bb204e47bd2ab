"""A small project in git, whose releases the tests build, run and delete."""

import json
import shutil
from pathlib import Path

from tests.support.commands import run, shmprof
from tests.support.python import write
from tests.support.stock import read_lcov

MAIN = """\
int tax(int);
{added}static int kept(int value) {{
    if (value > 100)
        return 0;
    return value;
}}
static int edited(void) {{
    return {number};
}}
int main(int argc, char **argv) {{
    for (int turn = 0; turn < {number}; turn++)
        kept(tax(edited()));
    return 0;
}}
"""
ADDED = "int added_{}(void) {{\n    return 1;\n}}\n"
TAX = "int tax(int value) {\n    return value / 5;\n}\n"


def git(*arguments, cwd):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    return run("git", *identity, *arguments, cwd=cwd).stdout.strip()


def commit(top, files, tag):
    """A text of None deletes its file."""
    Path(top).mkdir(parents=True, exist_ok=True)
    git("init", "-q", cwd=top)
    for name, text in files.items():
        Path(top, name).unlink() if text is None else write(Path(top, name), text)
    git("add", "-A", cwd=top)
    git("commit", "-qm", tag, cwd=top)
    git("tag", tag, cwd=top)


def main_of(number):
    """Each release has one more function above the others, and calls `kept` that many times."""
    return MAIN.format(number=number, added="".join(map(ADDED.format, range(2, number + 1))))


def make_releases(top, count):
    for number in range(1, count + 1):
        commit(top, {"src/main.c": main_of(number), "lib/tax.c": TAX}, f"v{number}")


def deploy(origin, tag, place, daemon, compiler, *flags):
    """Clone, build, run and delete."""
    git("clone", "-q", "--branch", tag, Path(origin).absolute(), place, cwd=".")
    sources = sorted(path.relative_to(place) for path in Path(place).glob("*/*.c"))
    shmprof("cc", "--coverage", compiler, *flags, *sources, "-o", "server", cwd=place)
    run(Path(place, "server").absolute(), env=daemon.env | {"SHMPROF_LABELS": f"release={tag}"})
    shutil.rmtree(place)


def lcov_in(directory, *arguments, **options):
    """The export from there, by each file's path from there, and what it said."""
    result = shmprof("export", "--format", "lcov", "-o", "-", *arguments, cwd=directory, **options)
    prefix = f"{Path(directory).absolute()}/"
    files = read_lcov(result.stdout)
    return {path.removeprefix(prefix): file for path, file in files.items()}, result.stderr


def calls(file):
    return {name.rpartition(":")[2]: count for name, count in file["FNDA"].items()}


def line_of(text, words):
    return next(number for number, line in enumerate(text.splitlines(), 1) if words in line)


def report_in(directory, *arguments, **options):
    return json.loads(shmprof("report", "--json", *arguments, cwd=directory, **options).stdout)
