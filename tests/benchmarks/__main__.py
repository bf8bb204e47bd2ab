"""
Run the benchmarks and print one table. Exits with 1 if a target is missed.

    make bench [ONLY="lua merge"]
"""

import sys
import tempfile
from pathlib import Path

from shmprof.report.table import table
from tests.benchmarks import daemon, export, overhead, pgo

BENCHMARKS = [
    overhead.lua,
    pgo.lua_pgo,
    pgo.sites,
    export.merge,
    overhead.fork,
    export.short_runs,
    daemon.churn,
    daemon.crowd,
]


def main():
    known = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    if unknown := set(sys.argv[1:]) - known.keys():
        sys.exit(f"There is no benchmark {', '.join(unknown)}. Choose from: {' '.join(known)}")
    rows = []
    for name in sys.argv[1:] or known:
        print(f"Running {name}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(prefix="shmprof-bench-", dir="/tmp") as directory:
            rows += known[name](Path(directory))
    cells = [[*row[:-1], {True: "met", False: "MISSED", None: ""}[row.met]] for row in rows]
    print("\n".join(table(["WORK", "SHMPROF", "AGAINST", "RESULT", "TARGET", ""], cells)))
    return any(row.met is False for row in rows)


sys.exit(main())
