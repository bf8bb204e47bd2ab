"""Large instrumented programs. Their objects take minutes to compile, and are kept in .cache."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.commands import ROOT, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc

FUNCTIONS_PER_FILE = 1000
HERE = Path(__file__).parent

# With values, each function also calls one of three targets, whose order differs by process.
KINDS = {
    "counters": [CLANG, "-fprofile-instr-generate"],
    "values": [CLANG, "-fprofile-instr-generate", "-mllvm", "-enable-value-profiling"],
    "mapped": [CLANG, "-fprofile-instr-generate", "-fcoverage-mapping", "-fprofile-update=atomic"],
    "atomic": [CLANG, "-fprofile-instr-generate", "-fprofile-update=atomic"],
    "gcc": [Gcc(MAIN_GCC).cc, "--coverage", "-fdata-sections"],
}
TARGETS = "static int one(int v) { return 1; } static int two(int v) { return 2; }"
TARGETS += "static int three(int v) { return 3; } int (*targets[])(int) = {one, two, three};"
# The stock runtime has room for one value a site, unless its pool is made larger.
POOL = '__attribute__((used, section("__llvm_prf_vnds"))) static long pool[3 * 300000];'


def _object(kind, index):
    """A thousand functions with ten counters each, and `partN`, which calls them all."""
    path = ROOT / ".cache" / "benchmarks" / kind / f"part{index}.o"
    if not path.exists():
        names = [f"function_{index}_{number}" for number in range(FUNCTIONS_PER_FILE)]
        body = "".join(f"if (v % {divisor} == 0) sum += {divisor};" for divisor in range(2, 11))
        body += "sum += targets[v % 3](v);" * (kind == "values")
        source = "extern int (*targets[])(int);\n"
        source += "".join(
            f"int {name}(int v) {{ int sum = 0; {body} return sum; }}\n" for name in names
        )
        calls = "".join(f"{name}(v + {number});" for number, name in enumerate(names))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".c").write_text(f"{source}void part{index}(int v) {{ {calls} }}")
        run(*KINDS[kind], "-fPIC", "-c", path.with_suffix(".c"), "-o", path)
    return path


def large_objects(directory, main, functions, kind):
    """Their `run_all(v)` calls every function."""
    parts = range(functions // FUNCTIONS_PER_FILE)
    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(functools.partial(_object, kind), parts))
    glue = directory / "run_all.c"
    glue.write_text(
        TARGETS
        + POOL * (kind == "values")
        + "".join(f"void part{index}(int);" for index in parts)
        + f"void run_all(int v) {{ {''.join(f'part{index}(v);' for index in parts)} }}"
    )
    for source in (HERE / main, glue):
        objects.append(directory / f"{source.stem}-{kind}-{functions}.o")
        run(
            *KINDS[kind],
            *shmprof("flags", "cflags").stdout.split(),
            "-c",
            source,
            "-o",
            objects[-1],
        )
    return objects


def large_program(directory, main, functions, kind="counters"):
    """The program linked with shmprof, and without."""
    objects = large_objects(directory, main, functions, kind)
    ours, stock = (directory / f"{name}-{kind}-{functions}" for name in ("ours", "stock"))
    shmprof("cc", *KINDS[kind][:2], *objects, "-o", ours)
    run(*KINDS[kind][:2], *objects, "-o", stock)
    return ours, stock
