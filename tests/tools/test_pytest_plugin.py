"""A window for each test."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.support.commands import run, shmprof
from tests.support.projects import commit, git, lcov_in, report_in
from tests.support.python import write

SUITE = """
    import os, subprocess, pytest

    @pytest.fixture(scope="session")
    def server():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([os.environ["SERVER"]], **pipes) as process:
            def ask(line):
                print(line, file=process.stdin, flush=True)
                return process.stdout.readline()
            ask("setup")
            yield ask

    @pytest.mark.parametrize("calls", [2, 3])
    def test_works(server, calls):
        server(f"work {calls}")

    def test_fails(server):
        server("cold 1")
        assert not os.environ.get("FAIL")
"""


@pytest.fixture
def run_suite(build):
    write("test_server.py", SUITE)

    def run_suite(*options, env, status=0):
        env = env | {"SERVER": build.driver()}
        return run(sys.executable, "-m", "pytest", "-q", *options, env=env, status=status)

    return run_suite


def which_ran(function, daemon):
    listed = json.loads(
        shmprof("window", "list", "--json", "--ran", function, env=daemon.env).stdout
    )
    return {one["name"].partition("::")[2]: one["ran"][function] for one in listed["windows"]}


def test_each_test_gets_a_window_and_a_second_run_replaces_them(daemon, run_suite):
    run_suite("--shmprof", env=daemon.env)
    said = run_suite("--shmprof", env=daemon.env | {"FAIL": 1}, status=1).stdout
    assert "3 windows kept" in said
    assert which_ran("handler", daemon) == {"test_works[2]": 2, "test_works[3]": 3}
    assert which_ran("setup", daemon) == {"test_works[2]": 1, "test_fails": 1}


def test_it_is_off_unless_asked_for(daemon, run_suite):
    write(
        "conftest.py",
        "import sys\ndef pytest_unconfigure():\n    assert 'msgpack' not in sys.modules",
    )
    assert "shmprof" not in run_suite(env=daemon.env).stdout
    assert "no window" in shmprof("window", "list", env=daemon.env).stdout


def test_only_the_named_processes_are_in_the_windows(daemon, run_suite):
    options = ["--shmprof", "--shmprof-socket", daemon.socket, "--shmprof-name", "other"]
    run_suite(*options, env=daemon.env)
    assert daemon.snapshot(window="test_server.py::test_fails").series == ()


def test_without_the_named_daemon_the_tests_pass_and_the_run_fails(run_suite):
    said = run_suite("--shmprof", "--shmprof-socket=nowhere", env={}, status=1).stdout
    assert ("3 passed" in said, "3 tests have no window: there is no daemon" in said) == (
        True,
        True,
    )


def test_it_says_when_it_has_measured_nothing(daemon, run_suite):
    said = run_suite("--shmprof", "--shmprof-name=other", env=daemon.env).stdout
    assert ("nothing was measured" in said, "kept" in said) == (True, False)


def test_a_fixture_may_start_the_daemon(here):
    suite = """
        import subprocess, sys, pytest
        from shmprof.control import Collector
        @pytest.fixture(scope="session")
        def daemon():
            command = ["shmprof", "daemon", "--socket=s", "--state-dir=state"]
            with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
                process.stderr.readline()
                yield
                with Collector.connect("s") as collector:
                    print([one.name for one in collector.windows() if one.stopped_at])
                process.terminate()
        def test_one(daemon):
            pass
    """
    command = [sys.executable, "-m", "pytest", "-s", "--shmprof", "--shmprof-socket=s"]
    assert "['test_it.py::test_one']" in run(*command, write("test_it.py", suite)).stdout


SHOP = {
    ".gitignore": "__pycache__\n.pytest_cache\n*.snapshot\n",
    "shop/__init__.py": "",
    "shop/prices.py": """
        def rate():
            return 2
        RATE = rate()
        def price(amount):
            return amount * RATE
        def tax(amount):
            return amount // 5
        def stock():
            return 3
        def label():
            return "tea"
        def receipt():
            return "thanks"
    """,
    "shop/lazy.py": "def limit():\n    return 9\nLIMIT = limit()\n",
    "test_prices.py": """
        import subprocess, sys, pytest
        from shop import prices
        @pytest.fixture
        def label():
            return prices.label()
        def test_price():
            assert prices.price(1) == 2
        def test_both():
            assert prices.price(5) + prices.tax(5) == 11
        def test_label(label):
            assert label
        def test_child():
            program = "from shop import prices; prices.receipt()"
            subprocess.run([sys.executable, "-c", program], check=True)
    """,
    "test_stock.py": """
        import pytest
        from shop import prices
        @pytest.fixture(scope="module")
        def stock():
            return prices.stock()
        def test_first(stock):
            from shop import lazy
            assert stock
        def test_second(stock):
            assert stock
    """,
}
EVERY = {"price", "both", "label", "child", "first", "second"}


def pytest_in(directory, *options, python=sys.executable, **more):
    """The short names of the tests that passed, and what it said."""
    said = run(python, "-m", "pytest", "-rp", *options, cwd=directory, **more).stdout
    return set(re.findall(r"PASSED \S+::test_(\w+)", said)), said


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def affected_by(path, old, new):
    edit(f"shop/{path}", old, new)
    result = shmprof("affected", "HEAD", cwd="shop")
    git("checkout", "-q", ".", cwd="shop")
    return {name.rpartition("::test_")[2] for name in result.stdout.split()}


@pytest.mark.wide
@pytest.mark.parametrize("workers", [0, 2])
def test_with_no_set_up_each_test_has_what_it_ran_and_changes_select_it(workers):
    commit("shop", SHOP, "v1")
    passed, said = pytest_in("shop", "--shmprof", "-n", workers)
    assert (passed, "6 windows kept in shmprof.snapshot" in said) == (EVERY, True)
    file = lcov_in("shop", "--window", "test_prices.py::test_both", "--strict")[0]["shop/prices.py"]
    assert [line for line, count in file["DA"].items() if count] == [5, 7]
    assert report_in("shop")["total"]["lines"]["percent"] == 100
    changes = {
        ("shop/prices.py", "amount * RATE", "RATE * amount"): {"price", "both"},
        ("shop/prices.py", '"tea"', '"milk"'): {"label"},
        ("shop/prices.py", '"thanks"', '"bye"'): {"child"},
        ("shop/prices.py", "return 3", "return 4"): {"first", "second"},
        ("shop/prices.py", "return 2", "return 1 + 1"): EVERY,
        ("shop/prices.py", "def tax", "# a comment\n\ndef tax"): set(),
        ("test_stock.py", "import pytest", "import os, pytest"): {"first", "second"},
    }
    assert {change: affected_by(*change) for change in changes} == changes
    assert affected_by("shop/lazy.py", "return 9", "return 8") >= ({"first"} if workers else EVERY)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.wide)])
@pytest.mark.parametrize("has_daemon", [False, pytest.param(True, marks=pytest.mark.wide)])
def test_only_the_affected_tests_and_the_new_ones_run(start_daemon, has_daemon, workers):
    commit("shop", SHOP, "v1")
    env = start_daemon().env if has_daemon else {}
    options = ["--shmprof", "--shmprof-affected=v1", "-n", workers]
    assert pytest_in("shop", *options, env=env)[0] == EVERY
    edit("shop/shop/prices.py", "amount // 5", "int(amount / 5)")
    edit("shop/test_stock.py", "def test_second", "def test_new():\n    pass\ndef test_second")
    write("shop/test_more.py", "def test_more():\n    pass\n")
    passed, said = pytest_in("shop", *options, env=env)
    assert (passed, "5 tests are not affected" in said) == ({"both", "new", "more"}, True)
    commit("shop", {}, "v2")
    passed, said = pytest_in("shop", "--shmprof-affected=v2", "-n", workers, env=env)
    assert passed == set(), said


def test_an_unknown_revision_runs_no_test():
    commit("shop", SHOP, "v1")
    pytest_in("shop", "--shmprof", "-k", "price")
    result = run(sys.executable, "-m", "pytest", "--shmprof-affected=v9", cwd="shop", status=4)
    assert "v9" in result.stderr


def test_a_process_that_is_measured_with_branches_keeps_them_in_its_windows(daemon):
    write("test_it.py", "def test_it(flag=1):\n    if flag:\n        flag = 0\n    assert 1\n")
    command = ["--python", "--branch", "--", sys.executable, "-m", "pytest", "--shmprof"]
    shmprof("run", *command, env=daemon.env)
    file = lcov_in(".", "--window", "test_it.py::test_it", env=daemon.env)[0]["test_it.py"]
    assert (file["DA"], sorted(file["BRDA"].values())) == ({1: 0, 2: 1, 3: 1, 4: 1}, [0, 1])


HARD = {
    ".gitignore": "__pycache__\n.pytest_cache\n*.snapshot\n",
    "src/app.py": """
        import sys
        def late():
            return 1
        def in_child():
            return 2
        def start():
            return 3
        if __name__ == "__main__":
            input()
            number = start()
            while True:
                print(number, flush=True)
                input()
    """,
    "conftest.py": "import sys\nsys.path.insert(0, 'src')\ndef pytest_runtest_setup():\n    pass\n",
    "contract.py": "class Base:\n    def test_inherited(self):\n        assert self.want\n",
    "test_a.py": "import contract\nclass TestIt(contract.Base):\n    want = 4\n",
    "test_b.py": """
        import ctypes.util, os, subprocess, sys, pytest, app
        ctypes.util.find_library("c")
        def test_flaky():
            assert not os.environ.get("FLAKY") and app.late()
        def test_child():
            program = "import app; app.in_child()"
            subprocess.run([sys.executable, "-c", program], env={"PYTHONPATH": "src"}, check=True)
        @pytest.fixture(scope="module")
        def server():
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            with subprocess.Popen([sys.executable, "src/app.py"], **pipes) as process:
                yield lambda: process.stdin.write(b"\\n") and process.stdout.readline()
                process.kill()
        def test_early(server):
            assert server()
        def test_later(server):
            assert server()
    """,
}


def test_tests_whose_windows_lack_what_they_depend_on_are_affected():
    commit("shop", HARD, "v1")
    pytest_in("shop", "--shmprof", env={"FLAKY": 1}, status=1)
    assert affected_by("src/app.py", "import", "import") == {"flaky"}
    doubtful = {"flaky", "child"}
    assert affected_by("src/app.py", "return 2", "return 0") == doubtful
    assert affected_by("src/app.py", "return 3", "return 0") == doubtful | {"early", "later"}
    assert affected_by("test_a.py", "want = 4", "want = 0") == doubtful | {"inherited"}


def test_an_edited_file_of_tests_outside_the_source_runs_again():
    commit("shop", SHOP, "v1")
    pytest_in("shop", "--shmprof", "--shmprof-source=shop")
    assert affected_by("test_prices.py", "== 11", "== 12") >= {"price", "both", "label", "child"}
