"""From saved counts to lines, by whole commands. Each peer starts from its own merged profile."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.generated import write_c, write_python
from tests.benchmarks.measure import Row, alternate, speed_row, timed, timed_imports
from tests.benchmarks.programs import KINDS
from tests.support.commands import ROOT, SHMPROF, run, shmprof
from tests.support.compilers import CLANG, LLVM_COV, LLVM_PROFDATA, STOCK_FLAGS
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import Daemon

# A child's peak starts at its parent's, so the parent has to be small.
PEAK = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2][2])"


def _c_project(directory, name, compiler):
    """
    Runs 50,000 functions under a daemon, for the file `counts`, and links them as `stock` too.
    Returns the directory of the sources and the objects, which are kept in .cache.
    """
    top = ROOT / ".cache" / "benchmarks" / f"project-{name}"
    if not (top / "compiled").exists():
        with ThreadPoolExecutor(2) as pool:
            sources = write_c(top, 500, 100)
            list(pool.map(lambda one: run(*compiler, "-O0", "-c", one, cwd=top), sources))
        (top / "compiled").touch()
    objects = sorted(top.glob("*.o"))
    shmprof("cc", *compiler, *objects, "-o", directory / "ours")
    run(*compiler, *objects, "-o", directory / "stock")
    with Daemon(directory / "daemon") as daemon:
        run(directory / "ours", env=daemon.env)
        shmprof("snapshot", "-o", directory / "counts", env=daemon.env)
    return top


def _into(output, *command, **options):
    """For a command that writes to its standard output."""
    return timed("sh", "-c", f'exec "$@" > {output}', "sh", *command, **options)


def _lcov(directory, top):
    arguments = ["--format", "lcov", "--strict", "--root", top, directory / "counts"]
    return timed(SHMPROF, "export", *arguments, "-o", directory / "ours.info")


def _line_records(path):
    with path.open() as lines:
        return sorted(line for line in lines if line.startswith("DA:"))


def clang_reports(directory):
    top = _c_project(directory, "clang", [CLANG, *STOCK_FLAGS["--coverage"]])
    raw, merged = directory / "stock.profraw", directory / "stock.profdata"
    run(directory / "stock", env={"LLVM_PROFILE_FILE": raw})
    run(LLVM_PROFDATA, "merge", raw, "-o", merged)
    stock = [directory / "stock", f"-instr-profile={merged}"]

    export = _into(directory / "stock.info", LLVM_COV, "export", "-format=lcov", *stock)
    least = timed_imports("click, msgpack, numpy", directory / "ours.info")
    ours, theirs, floor = alternate(11, _lcov(directory, top), export, least)
    assert _line_records(directory / "ours.info") == _line_records(directory / "stock.info")
    yield speed_row("50,000 functions to lcov", ours, "llvm-cov export", theirs, 3, floor)

    report = [SHMPROF, "report", "--root", top, directory / "counts", "--html", directory / "site"]
    show = [LLVM_COV, "show", "-format=html", "-show-branches=count", *stock]
    ours, theirs = alternate(3, timed(*report), timed(*show, "-o", directory / "stock-site"))
    yield speed_row("To HTML", ours, "llvm-cov show", theirs, 1)
    peak = int(run(sys.executable, "-c", PEAK, *report).stdout.split()[-1]) * 1024 / 1e6
    yield Row("Its peak memory", f"{peak:.0f} MB", target="under 300 MB", met=peak < 300)


def gcc_reports(directory):
    """gcov writes the JSON that lcov reads, and lcov's own time is left out."""
    top = _c_project(directory, "gcc", KINDS["gcc"])
    for old in top.glob("*.gcda"):
        old.unlink()
    run(directory / "stock")
    gcov = [Gcc(MAIN_GCC).tool("gcov"), "-b", "-j", "-t", *top.glob("*.gcda")]
    ours, theirs = alternate(5, _lcov(directory, top), _into(directory / "stock.json", *gcov))
    yield speed_row("50,000 functions from GCC to lcov", ours, "gcov", theirs, 3)


def python_reports(directory):
    top, cache = directory / "project", directory / "cache"
    write_python(top, 50, 100)
    options = {"cwd": top, "env": {"XDG_CACHE_HOME": cache}}
    coverage = [sys.executable, "-m", "coverage"]
    report = [SHMPROF, "report", directory / "counts"]
    warm = timed(*report, **options)

    def cold():
        shutil.rmtree(cache, ignore_errors=True)
        return warm()

    for work, flags in (("A report on 5,000 Python files", []), ("With branches", ["--branch"])):
        with Daemon(directory / f"daemon{len(flags)}") as daemon:
            program = ["--python", "--source", top, *flags, "--", sys.executable, "main.py"]
            shmprof("run", *program, cwd=top, env=daemon.env)
            shmprof("snapshot", "-o", directory / "counts", env=daemon.env)
        run(*coverage, "run", "--source", top, *flags, "main.py", **options)
        stock = _into(directory / "stock.txt", *coverage, "report", **options)
        first, again, theirs = alternate(2, cold, warm, stock)
        expected = (directory / "stock.txt").read_text().splitlines()[-1].split()
        total = json.loads(run(*report, "--json", **options).stdout)["total"]
        found, hit = total["lines"]["found"], total["lines"]["hit"]
        figures = [found, found - hit, total["branches"]["found"]][: 2 + len(flags)]
        assert figures == list(map(int, expected[1 : 1 + len(figures)]))
        yield speed_row(work, first, "coverage report", theirs, 1)
        yield speed_row("  when the files have not changed", again, "the same", theirs, 5)
