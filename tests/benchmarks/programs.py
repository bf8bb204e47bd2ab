"""Large instrumented programs. Their objects take minutes to compile, and are kept in .cache."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.commands import ROOT, run, shmprof
from tests.support.compilers import CLANG, STOCK_FLAGS

FUNCTIONS_PER_FILE = 1000
HERE = Path(__file__).parent


def _object(index):
    """A thousand functions with ten counters each, and `partN`, which calls them all."""
    path = ROOT / ".cache" / "benchmarks" / CLANG / f"part{index}.o"
    if not path.exists():
        names = [f"function_{index}_{number}" for number in range(FUNCTIONS_PER_FILE)]
        branches = "".join(f"if (v % {divisor} == 0) sum += {divisor};" for divisor in range(2, 11))
        source = "".join(
            f"int {name}(int v) {{ int sum = 0; {branches} return sum; }}\n" for name in names
        )
        calls = "".join(f"{name}(v + {number});" for number, name in enumerate(names))
        source += f"void part{index}(int v) {{ {calls} }}"
        path.parent.mkdir(parents=True, exist_ok=True)
        run(CLANG, "-fprofile-instr-generate", "-fPIC", "-c", "-xc", "-", "-o", path, input=source)
    return path


def large_program(directory, main, functions):
    """The program linked with shmprof, and without. Its `run_all(v)` calls every function."""
    parts = range(functions // FUNCTIONS_PER_FILE)
    with ThreadPoolExecutor(2) as pool:
        objects = list(pool.map(_object, parts))
    glue = directory / "run_all.c"
    glue.write_text(
        "".join(f"void part{index}(int);" for index in parts)
        + f"void run_all(int v) {{ {''.join(f'part{index}(v);' for index in parts)} }}"
    )
    arguments = [CLANG, STOCK_FLAGS["--coverage"][0], *shmprof("flags", "cflags").stdout.split()]
    arguments += [HERE / main, glue, *objects, "-o"]
    ours, stock = directory / f"ours-{functions}", directory / f"stock-{functions}"
    shmprof("cc", *arguments, ours)
    run(*arguments, stock)
    return ours, stock
