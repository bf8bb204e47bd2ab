"""In its default mode, Python shows in each period all that ran in it."""

import pytest

from shmprof.control import Collector
from shmprof.profile.difference import subtract
from tests.support.commands import shmprof
from tests.support.python import CLIENT, lines_of, write

SERVER = """
    import sys
    import shmprof.client
    def start_up():
        return 1
    def price(amount):
        for _ in range(1000):
            pass
        if amount > 5:
            return 5
        return amount
    def numbers():
        while True:
            yield 7
    def main():
        source = numbers()
        for line in sys.stdin:
            amount = price(int(line))
            print(amount + next(source), flush=True)
    shmprof.client.attach(branch={branch})
    start_up()
    main()
"""


def ran_in(snapshot):
    files, remarks = lines_of(snapshot)
    file = files["main.py"]
    assert (remarks.gaps, "first time" in str(remarks.notes)) == ([], False)
    assert set(file.lines.values()) <= {0, 1}
    functions = {one.symbol for one in file.function_rows if one.has_run}
    return {line for line, count in file.lines.items() if count and line < 14}, functions


def test_the_children_of_a_parent_that_only_waits_show_their_lines(python, daemon, start):
    write("app/work.py", "def handle():\n    result = 1\n    return result\n")
    main = """
        import os, sys, shmprof.client
        shmprof.client.attach(source="app")
        from app.work import handle
        handle()
        for line in sys.stdin:
            if int(line) and not os.fork():
                os._exit(handle())
            print(int(line) and os.wait()[1] >> 8, flush=True)
    """
    server = start(python, write("main.py", main), env=CLIENT | daemon.env)
    assert server(0) == 0
    with Collector.connect(daemon.socket) as collector:
        with collector.window("request"):
            assert server(1) == 1
        files, _ = lines_of(collector.snapshot(window="request"))
    assert files["work.py"].lines == {1: 0, 2: 1, 3: 1}


@pytest.mark.parametrize("branch", [False, True])
def test_lines_that_ran_before_show_again(python, daemon, start, branch):
    server = start(python, write("main.py", SERVER.format(branch=branch)), env=CLIENT | daemon.env)
    assert [server(1), server(9)] == [8, 12]
    functions = {"main", "price", "numbers"}
    with Collector.connect(daemon.socket) as collector:
        for amount, line in ((1, 10), (9, 9), (1, 10)):
            with collector.window("request"):
                server(amount)
            lines, ran = ran_in(collector.snapshot(window="request"))
            assert (lines - {12}, ran) == ({6, 7, 8, line, 13}, functions)

        earlier = collector.snapshot()
        server(1)
        assert 10 in ran_in(subtract(collector.snapshot(), earlier))[0]
        server(1)
        collector.forget()
        server(1)
        assert 10 in ran_in(collector.snapshot())[0]

        for _ in range(2):
            collector.cut("store", "place", "host")
            delta = collector.pending("store")
            collector.delivered(delta.id)
            lines, ran = ran_in(delta.snapshot)
            assert (10 in lines, ran) == (True, functions)
            server(1)


def test_a_loop_that_calls_nothing_of_ours_is_seen_in_each_window(python, daemon, start):
    program = """
        import sys
        import shmprof.client
        def work():
            for line in sys.stdin:
                print(line, end="", flush=True)
        shmprof.client.attach()
        work()
    """
    server = start(python, write("main.py", program), env=CLIENT | daemon.env)
    with Collector.connect(daemon.socket) as collector:
        for _ in range(3):
            with collector.window("turns"):
                assert [server(1), server(2)] == [1, 2]
            lines, ran = ran_in(collector.snapshot(window="turns"))
            assert (5 in lines, ran) == (True, {"work"})
    assert "turns" in shmprof("window", "list", "--ran", "work", env=daemon.env).stdout
