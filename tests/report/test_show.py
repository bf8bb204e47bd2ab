"""`shmprof show` for programs that are many series."""

import json
import re
import sys

from tests.support.commands import shmprof
from tests.support.python import write

MAIN = """
    import shmprof.client as client
    from parts import busy, idle
    def main():
        for _ in range(7):
            busy.work()
    main()
    client.Counter("requests", labels={"route": "/"}).inc(3)
    client.Counter("busy_seconds").inc(0.75)
    latency = client.Histogram("latency", buckets=[1])
    latency.observe(0.5)
    latency.observe(2)
"""


def run_app(daemon, *options, name="app", work="def work(): pass"):
    write("app/parts/busy.py", work)
    write("app/parts/idle.py", "def rest(): pass")
    command = [sys.executable, "-B", write("app/main.py", MAIN)]
    shmprof("run", "--name", name, "--python", *options, "--", *command, env=daemon.env)


def shown(daemon, *options):
    """Without the column of last runs."""
    text = shmprof("show", *options, env=daemon.env).stdout
    text = re.sub(r"(?m)  (LAST RUN|never|[\d-]+ [\d:]+ \S+)$", "", text)
    return [[" ".join(line.split()) for line in part.splitlines()] for part in text.split("\n\n")]


def test_a_programs_files_share_a_section_and_so_do_its_named_counters(daemon, here):
    run_app(daemon, "--counts")
    run_app(daemon, "--counts")
    version = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    assert shown(daemon) == [
        [
            "app",
            "3 named counters",
            "COUNT NAME",
            "6 requests{route=/}",
            "4 latency (observations, which add up to 5)",
            "1.5 busy_seconds",
        ],
        [
            f"app {here}/app",
            f"3 files, {version}, 2 processes, 2 of 3 functions ran",
            "CALLS FUNCTION FILE",
            "14 work parts/busy.py",
            "2 main main.py",
        ],
    ]
    series = json.loads(shmprof("show", "--json", env=daemon.env).stdout)["series"]
    named = [one["functions"][0] for one in series if one["kind"].startswith("a named")]
    assert (len(series), {one["name"]: (one["count"], one["total"]) for one in named}) == (
        7,
        {"requests{route=/}": (6, "6"), "latency": (4, "5"), "busy_seconds": (1.5, "1.5")},
    )


def test_top_and_globs_apply_to_a_whole_section_and_programs_stay_apart(daemon):
    run_app(daemon, "--counts")
    run_app(daemon, name="other")
    assert [part[3:] for part in shown(daemon, "--top", 1)] == [
        ["3 requests{route=/}", "and 2 more (--top 0 shows all)"],
        ["7 work parts/busy.py", "and 1 more (--top 0 shows all)"],
        ["3 requests{route=/}", "and 2 more (--top 0 shows all)"],
        ["1 main main.py", "and 1 more (--top 0 shows all)"],
    ]
    chosen = shown(daemon, "--name", "app", "--function", "rest", "--function", "busy*")
    assert [part[3:] for part in chosen] == [["0.75 busy_seconds"], ["0 rest parts/idle.py"]]


def test_builds_of_one_file_are_told_apart_and_a_mark_is_no_count(daemon):
    run_app(daemon, "--counts")
    run_app(daemon, work="def work(): return 1")
    counted, marked = (row.split() for row in shown(daemon, "--function", "work")[1][3:])
    assert (counted[:3], marked[:3]) == (
        ["7", "work", "parts/busy.py"],
        ["ran", "work", "parts/busy.py"],
    )
    assert counted[3:] != marked[3:]
