"""What a Python program pays, beside coverage.py, slipcover and the Prometheus client."""

import resource
import statistics
from pathlib import Path

from shmprof.launch.python import PythonOptions
from tests.benchmarks.measure import (
    Row,
    alternate,
    check_monitor_floor,
    monitor_floor,
    ratio_row,
    seconds,
)
from tests.benchmarks.programs import HERE
from tests.support.commands import run
from tests.support.processes import Daemon
from tests.support.python import (
    CLIENT,
    VERSIONS,
    environment_with_tools,
    lines_of,
    samples_in,
    unpack_suite,
    write,
)

LAST_WITH_SLIPCOVER = "3.14"


def _with_peers(version):
    slipcover = ["slipcover"] if version <= LAST_WITH_SLIPCOVER else []
    return environment_with_tools(version, "prometheus_client", *slipcover)


def _processor_time(action):
    """Of the child that it runs. On a busy machine this varies far less than the clock does."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


class Contest:
    """Whole runs on one version of Python, with each tool's start and its saving."""

    def __init__(self, version, source, options, daemon):
        self._version, self._source, self._options, self._daemon = version, source, options, daemon
        self._python = _with_peers(version)

    def _plain(self, *arguments, **variables):
        options = self._options | {"env": self._options["env"] | variables}
        return lambda: _processor_time(lambda: run(self._python, *arguments, **options))

    def _ours(self, *arguments, **settings):
        variables = PythonOptions([str(self._source)], **settings).apply(self._options["env"])
        return self._plain(*arguments, **variables, **self._daemon.env)

    def _coverage(self, core, *arguments):
        command = ["-m", "coverage", "run", "--rcfile=empty", f"--source={self._source}"]
        return self._plain(*command, *arguments, COVERAGE_CORE=core)

    def lines(self, work, arguments, rounds, most=None):
        ours, plain = self._ours(*arguments), self._plain(*arguments)
        self._daemon.forget()
        ours()  # which writes the .pyc files
        least = [self._plain(*arguments, **monitor_floor(self._source, self._options["env"]))]
        measured, plain, *floor = alternate(rounds, ours, plain, *(least if most else ()))
        if floor:
            check_monitor_floor(self._source)
        files, _ = lines_of(self._daemon.snapshot())
        assert sum(sum(file.lines.values()) for file in files.values()) > 2000
        return ratio_row(f"Python {self._version}, {work}", measured, "plain", plain, most, *floor)

    def peers(self, arguments):
        version = self._version
        slipcover = ["-m", "slipcover", "--silent", "--source", self._source]
        tools = {
            "shmprof, lines": self._ours(*arguments),
            "coverage.py's C tracer, lines": self._coverage("ctrace", *arguments),
            "shmprof, counts": self._ours(*arguments, counts=True),
            "shmprof, branches": self._ours(*arguments, branch=True),
            "coverage.py, branches": self._coverage(
                "sysmon" if version >= "3.14" else "ctrace", "--branch", *arguments
            ),
        }
        if version <= LAST_WITH_SLIPCOVER:
            tools["slipcover, lines"] = self._plain(*slipcover, *arguments)
        if version != "3.11":
            tools["coverage.py's sysmon, lines"] = self._coverage("sysmon", *arguments)
        plain, *results = alternate(3, self._plain(*arguments), *tools.values())
        for name, times in zip(tools, results, strict=True):
            yield ratio_row(f"  300 pages: {name}", times, "plain", plain)
        if version == "3.11":
            yield ratio_row("  300 pages: shmprof, lines", results[0], "C tracer", results[1], 1)


def python_coverage(directory):
    """The short run shows what is paid once: the start, each file, and each line's first event."""
    source, tests, options = unpack_suite("jinja2", directory)
    (options["cwd"] / "empty").touch()
    render = HERE / "render.py"
    with Daemon(directory / "daemon") as daemon:
        for version in VERSIONS:
            contest = Contest(version, source, options, daemon)
            if version != "3.11":
                yield contest.lines("Jinja2's tests", tests, 9, 1.05)
                yield contest.lines("1,000 pages", [render, 1000], 11, 1.05)
            yield contest.lines("1 page", [render, 1], 11)
            yield from contest.peers([render, 300])


INCREMENT = """
    import sys, timeit
    if sys.argv[1] == "shmprof":
        from shmprof.client import Counter, attach
        attach(source=[])
        requests = Counter("requests", labels={"route": "/"})
    else:
        from prometheus_client import Counter
        requests = Counter("requests", "Requests.", ["route"]).labels("/")
    calls = int(sys.argv[2])
    print(timeit.timeit("requests.inc();" * 10, globals=globals(), number=calls // 10) / calls)
"""


def python_counter(directory):
    program = write(directory / "increment.py", INCREMENT)
    with Daemon(directory / "daemon") as daemon:
        env = CLIENT | daemon.env | {"PROMETHEUS_MULTIPROC_DIR": directory}
        for version in VERSIONS:
            python = _with_peers(version)

            def each(*arguments, python=python):
                return lambda: float(run(python, program, *arguments, env=env).stdout)

            ours, theirs = alternate(11, each("shmprof", 5_000_000), each("prometheus", 200_000))
            ratio = statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
            own, peer = (f"{statistics.median(times) * 1e9:.0f} ns" for times in (ours, theirs))
            against = f"{peer} prometheus_client, multiprocess"
            result = f"{ratio:.1f} times faster"
            yield Row(
                f"An increment, Python {version}", own, against, result, "at least 15", ratio >= 15
            )
        total = len(VERSIONS) * 11 * 5_000_000
        assert samples_in(daemon.snapshot()) == {"requests_total{route=/}": total}
        assert list(Path(directory).glob("counter_*.db"))


def python_import(directory):
    """In an empty environment, where no .pth file makes a bare start look slow."""
    for version in VERSIONS:
        home = directory / version
        run(_with_peers(version), "-m", "venv", "--without-pip", home)

        def start(program, home=home):
            return lambda: seconds(lambda: run(home / "bin/python", "-c", program, env=CLIENT))

        start("import shmprof.client, sys; assert 'numpy' not in sys.modules")()
        ours, bare = alternate(101, start("import shmprof.client"), start("pass"))
        yield ratio_row(f"import shmprof.client, Python {version}", ours, "a bare start", bare, 2)
