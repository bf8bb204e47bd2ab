"""What a window for each test costs, and choosing among them, and arming Python's lines again."""

import sys
import threading

from shmprof.control import Collector
from shmprof.launch.python import PythonOptions
from tests.benchmarks.measure import (
    Row,
    alternate,
    check_monitor_floor,
    duration,
    monitor_floor,
    ratio_row,
    timed,
)
from tests.benchmarks.programs import HERE
from tests.support.commands import ROOT, SHMPROF, run, shmprof
from tests.support.processes import Daemon
from tests.support.projects import commit
from tests.support.python import VERSIONS, environment_with_tools, unpack_suite, write

PEERS = ("msgpack", "pytest-cov", "pytest-testmon")
PATH = ":".join(str(ROOT / part) for part in ("client", "protocol", "daemon"))


def _suite(name, version, directory, daemon):
    source, tests, options = unpack_suite(name, directory / version)
    python = environment_with_tools(version, *PEERS)
    env = options["env"] | {"PYTHONPATH": f"{options['env']['PYTHONPATH']}:{PATH}"}

    def suite(*more, **variables):
        return timed(python, *tests, *more, cwd=options["cwd"], env=env | variables)

    def with_testmon():
        for path in options["cwd"].glob(".testmondata*"):
            path.unlink()
        # It needs the plugin that the other runs leave out.
        words = [word for word in tests if word not in ("-p", "no:cacheprovider")]
        return timed(python, *words, "--testmon-noselect", cwd=options["cwd"], env=env)()

    lines_only = {"COVERAGE_RCFILE": "/dev/null"}  # the project's settings ask for branches
    ours = suite("-p", "shmprof.pytest_plugin", "--shmprof", **daemon.env, **lines_only)
    contexts = suite(
        f"--cov={source}", "--cov-context=test", "--cov-report=", COVERAGE_CORE="ctrace"
    )
    daemon.forget()
    ours()  # which writes the .pyc files
    with Collector.connect(daemon.socket) as collector:
        windows = collector.windows()
    assert sum(bool(one.series) for one in windows) > 0.9 * len(windows)
    # testmon crashes on the file names of Jinja2's templates.
    peers = {"coverage.py's contexts": contexts} | (
        {"testmon": with_testmon} if name == "click" else {}
    )
    least = suite("-p", "sitecustomize", **monitor_floor(source, env))
    own, plain, floor, *others = alternate(3, ours, suite(), least, *peers.values())
    check_monitor_floor(source)
    work = f"A window for each of {name}'s {len(windows)} tests, Python {version}"
    yield ratio_row(work, own, "plain", plain, 1.3, floor)
    for peer, times in zip(peers, others, strict=True):
        yield ratio_row("  the same", own, peer, times, 1)


def suite_windows(directory):
    with Daemon(directory / "daemon") as daemon:
        for name in ("jinja2", "click", "pygments"):
            yield from _suite(name, "3.13", directory, daemon)


FUNCTION = "def work_{0}(value):\n    if value % 3:\n        value += {0}\n    return value\n"
SUITE = """
    import importlib, random, pytest
    PARTS = [importlib.import_module(f"shop.part_{number}") for number in range(300)]
    @pytest.mark.parametrize("seed", range(10_000))
    def test_it(seed):
        dice = random.Random(seed)
        for part in [PARTS[0], *dice.sample(PARTS, 14)]:
            for number in dice.sample(range(20), 5):
                getattr(part, f"work_{number}")(seed)
"""


def affected(directory):
    """The changed file is one that every test uses."""
    text, top = "".join(map(FUNCTION.format, range(20))), directory / "project"
    files = {f"shop/part_{number}.py": f"NUMBER = {number}\n{text}" for number in range(300)}
    commit(top, files | {"test_it.py": SUITE, ".gitignore": ".*\n__pycache__\n"}, "v1")
    with Daemon(directory / "daemon") as daemon:
        run(sys.executable, "-m", "pytest", "-q", "--shmprof", cwd=top, env=daemon.env)
        shmprof("snapshot", "--windows", "-o", directory / "all", env=daemon.env)
        write(top / "shop/part_0.py", files["shop/part_0.py"].replace("+= 7", "-= 7"))
        command = [SHMPROF, "affected", "v1"]
        assert 2000 < len(run(*command, directory / "all", cwd=top).stdout.split()) < 3000
        ways = {
            "a file": timed(*command, directory / "all", cwd=top),
            "the daemon": timed(*command, cwd=top, env=daemon.env),
        }
        for name, times in zip(ways, alternate(5, *ways.values()), strict=True):
            median = sorted(times)[2]
            work = f"affected over 10,000 windows, from {name}"
            yield Row(work, duration(median), target="under 2 s", met=median < 2)
    yield Row("  that file", f"{(directory / 'all').stat().st_size / 1e6:.0f} MB")


def arming(directory):
    """A new round each second is sixty times the default, and all of the service is measured."""
    source, _, options = unpack_suite("jinja2", directory)
    with Daemon(directory / "daemon") as daemon:
        for version in VERSIONS[1:]:
            command = [environment_with_tools(version, *PEERS), HERE / "render.py", 500]
            env = PythonOptions([str(source)]).apply(options["env"]) | daemon.env
            measured = timed(*command, env=env)

            def armed(measured=measured):
                has_ended = threading.Event()

                def arm():
                    with Collector.connect(daemon.socket) as collector:
                        while not has_ended.wait(1):
                            collector.start_window("w", restart=True)

                (thread := threading.Thread(target=arm)).start()
                try:
                    return measured()
                finally:
                    has_ended.set()
                    thread.join()

            measured()
            often, once = alternate(11, armed, measured)
            work = f"Python {version}, 500 pages, armed each second"
            yield ratio_row(work, often, "armed once", once, 1.05)
