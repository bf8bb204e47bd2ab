"""
Run the benchmarks and print one table. Exits with 1 if a target is missed.

    make bench [ONLY="lua merge"]
"""

import sys
import tempfile
from pathlib import Path

from shmprof.report.table import table
from tests.benchmarks import (
    compaction,
    daemon,
    export,
    fleet,
    gcc,
    go,
    labels,
    maps,
    overhead,
    pages,
    pgo,
    python,
    python_large,
    reports,
    scaling,
    selection,
    starting,
    threads,
    windows,
)

BENCHMARKS = [overhead.lua, pgo.lua_pgo, pgo.sites, gcc.lua_gcc, overhead.fork, scaling.footprint]
BENCHMARKS += [threads.lua_threads, threads.rust_threads, threads.large_lanes]
BENCHMARKS += [go.go_overhead]
BENCHMARKS += [maps.redis_map, maps.large_map]
BENCHMARKS += [reports.clang_reports, reports.gcc_reports, reports.python_reports]
BENCHMARKS += [pages.large_pages, pages.live_page]
BENCHMARKS += [export.merge, export.merge_values, export.merge_gcc, export.short_runs]
BENCHMARKS += [starting.attach, starting.short_luas, starting.commands, windows.windows]
BENCHMARKS += [python.python_coverage, python.python_counter, python.python_import]
BENCHMARKS += [selection.suite_windows, selection.affected, selection.arming]
BENCHMARKS += [python_large.python_large, python_large.python_fork, fleet.pull]
BENCHMARKS += [labels.python_labels]
BENCHMARKS += [compaction.compact, compaction.compact_s3]
BENCHMARKS += [scaling.tenfold, daemon.churn, daemon.crowd]


def main():
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if unknown := set(sys.argv[1:]) - known.keys():
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {' '.join(known)}")
    rows = []
    for name in sys.argv[1:] or known:
        print(f"Running {name}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(prefix="shmprof-bench-", dir="/tmp") as directory:
            rows += known[name](Path(directory))
    verdicts = {True: "met", False: "MISSED", None: ""}
    cells = [[*row[:3], row.floor, row.result, row.target, verdicts[row.met]] for row in rows]
    print("\n".join(table(["WORK", "SHMPROF", "AGAINST", "FLOOR", "RESULT", "TARGET", ""], cells)))
    return any(row.met is False for row in rows)


sys.exit(main())
