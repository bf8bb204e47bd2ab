"""The daemon, `pull` and SQL give the same list of what has not run since some time."""

import sys
from pathlib import Path

import pytest

from tests.support.commands import run, shmprof
from tests.support.compilers import CLANG
from tests.support.fleet import objects_in, push
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import wait_until
from tests.support.python import write
from tests.support.unused import never_run, now, times_in, times_in_rows

# Each reads a line, calls the function that it names, and answers with 0.
C_SERVER = """
    #include <stdio.h>
    volatile int sink;
    void set_up(void) { sink++; }
    void busy(void) { sink++; }
    void early(void) { sink++; }
    void dead(void) { sink++; }
    void serve(void) {
        for (char line[9]; fgets(line, sizeof line, stdin); fflush(stdout)) {
            (*line == 'b' ? busy : *line == 'e' ? early : dead)();
            puts("0");
        }
    }
    int main(void) {
        set_up();
        serve();
    }
"""
PYTHON_SERVER = """
    import sys
    def set_up(): pass
    def busy(): pass
    def early(): pass
    def dead(): pass
    def serve():
        for line in sys.stdin:
            globals()[line.strip()]()
            print(0, flush=True)
    def main():
        set_up()
        serve()
    main()
"""


@pytest.fixture
def serve(daemon, start):
    def serve(kind, *flags):
        if kind == "python":
            script = write("server.py", PYTHON_SERVER)
            return start("shmprof", "run", "--python", "--", sys.executable, script, env=daemon.env)
        shmprof("cc", "--coverage", kind, *flags, write("server.c", C_SERVER), "-o", "server")
        return start("./server", env=daemon.env)

    return serve


def asleep(server):
    wait_until(lambda: "(sleeping)" in Path(f"/proc/{server.pid}/status").read_text())
    return server


def from_store(since, ask):
    """The report on a pull, which must have the same functions and times as the query."""
    shmprof("pull", "--from", "store", "-o", "pulled")
    reported = never_run(since, "pulled")
    rows = ask("never-run", *(["--since", f"@{since}"] if since else []))
    assert times_in_rows(rows) == times_in(reported)
    return reported


def expire_first_push():
    for kind in ("deltas", "counts"):
        objects_in(kind=kind)[0].unlink()


@pytest.mark.wide
@pytest.mark.parametrize(
    "kind", ["python", CLANG, pytest.param(Gcc(MAIN_GCC).cc, marks=pytest.mark.wide)]
)
def test_a_loop_and_main_run_all_through_a_period_and_outlast_expiry(daemon, serve, ask, kind):
    began = now()
    server = serve(kind).do("busy", "early")
    push(daemon)
    since = now()
    server.do(*["busy"] * 8)
    push(daemon)
    for reported in (never_run(since, env=daemon.env), from_store(since, ask)):
        times = times_in(reported)
        assert (list(times), times["dead"]) == (["dead", "set_up", "early"], None)
        assert began < times["early"] < since
        assert (reported["losses"], reported["watch"]["hosts"]) == ([], 1)
        assert "start-up code" in reported["notes"][-1]
    assert times_in_rows(ask("hottest", "--details"))["busy"] > since

    expire_first_push()
    reported = from_store(None, ask)
    assert list(times_in(reported)) == ["set_up", "early", "dead"]
    assert times["early"] == pytest.approx(reported["watch"]["started_at"], abs=0.001)
    assert reported["started_at"] == reported["watch"]["started_at"]
    assert "go back only to" in never_run(began, "pulled")["losses"][0]


def test_main_is_not_listed_while_its_process_is_idle(daemon, serve, build, ask):
    asleep(serve(CLANG).do("busy"))
    push(daemon)
    since = now()
    assert ask("never-run", "--since", f"@{since}") == []
    run(build.driver(), "work 1", env=daemon.env)
    push(daemon)
    reported = from_store(since, ask)
    assert {"main", "busy", "handler"} & times_in(reported).keys() == {"busy"}
    assert "nothing has been seen of server" in " ".join(reported["notes"])


def test_marks_that_are_set_once_are_unknown_even_after_expiry(daemon, serve, ask):
    server = serve(CLANG, "-mllvm", "-enable-single-byte-coverage").do("busy")
    push(daemon)
    since = now()
    server.do("busy", "early")
    push(daemon)
    assert list(times_in(from_store(since, ask))) == ["dead"]
    expire_first_push()
    for period in (since, None):
        reported = from_store(period, ask)
        assert (reported["functions"], len(reported["losses"])) == ([], 1)
        assert "busy" in times_in(reported, "unknown_functions")


@pytest.mark.wide
def test_a_function_that_gcc_has_inlined_has_a_row(daemon, ask):
    text = "volatile int sink;\nvoid small(void) {\nsink++;\n}\nvoid dead(void) {}\n"
    source = write("a.c", text + "int main(void) {\nsmall();\n}\n")
    shmprof("cc", "--coverage", Gcc(MAIN_GCC).cc, "-O2", source, "-o", "a")
    run("./a", env=daemon.env)
    push(daemon)
    assert (daemon.calls()["small"], list(times_in(from_store(None, ask)))) == (0, ["dead"])
