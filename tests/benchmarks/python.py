"""What a Python program pays, beside coverage.py, slipcover and the Prometheus client."""

import resource
import statistics
from pathlib import Path

from shmprof.tools.python_launch import PythonOptions
from tests.benchmarks.measure import Row, alternate, ratio_row, seconds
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

PEERS = ("prometheus_client", "slipcover")


def _processor_time(action):
    """Of the child that it runs. On a busy machine this varies far less than the clock does."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    action()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _compare(version, title, source, arguments, options, daemon, rounds, everything):
    """Whole runs, each tool's start and its saving included."""
    python = environment_with_tools(version, *PEERS)

    def timed(*tool, **variables):
        given = options | {"env": options["env"] | variables}
        return lambda: _processor_time(lambda: run(python, *tool, *arguments, **given))

    def ours(**settings):
        given = PythonOptions([str(source)], **settings).apply(options["env"])
        return timed(**given, **daemon.env)

    def coverage(core, *flags):
        return timed(
            "-m",
            "coverage",
            "run",
            "--rcfile=empty",
            f"--source={source}",
            *flags,
            COVERAGE_CORE=core,
        )

    (options["cwd"] / "empty").touch()
    others = {"coverage.py, C tracer": coverage("ctrace")}
    if version != "3.11":
        others["coverage.py, sysmon"] = coverage("sysmon")
    others["slipcover"] = timed("-m", "slipcover", "--silent", "--source", source)
    if everything:
        others["shmprof, branches"] = ours(branch=True)
        others["coverage.py, branches"] = coverage(
            "sysmon" if version == "3.14" else "ctrace", "--branch"
        )
        others["shmprof, counts"] = ours(counts=True)
    ours()(), timed()()  # which writes the .pyc files

    work = f"{title}, Python {version}"
    measured, plain = alternate(rounds, ours(), timed())
    assert (
        sum(sum(map(bool, file.lines.values())) for file in lines_of(daemon.snapshot())[0].values())
        > 2000
    )
    yield ratio_row(f"{work}: lines", measured, "plain", plain, 1.05 if version != "3.11" else None)
    measured, plain, *results = alternate(3, ours(), timed(), *others.values())
    if version == "3.11":
        yield ratio_row("  the same", measured, "coverage.py, C tracer", results[0], 1)
    for name, times in zip(others, results, strict=True):
        yield ratio_row(f"  {name}", times, "plain", plain)
    daemon.forget()


def python_coverage(directory):
    source, tests, options = unpack_suite("jinja2", directory)
    with Daemon(directory / "daemon") as daemon:
        for version in VERSIONS:
            render = [HERE / "render.py"]
            yield from _compare(version, "Rendering", source, render, options, daemon, 21, True)
        yield from _compare("3.13", "Jinja2's tests", source, tests, options, daemon, 11, False)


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
            python = environment_with_tools(version, *PEERS)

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
        run(environment_with_tools(version, *PEERS), "-m", "venv", "--without-pip", home)

        def start(program, home=home):
            return lambda: seconds(lambda: run(home / "bin/python", "-c", program, env=CLIENT))

        start("import shmprof.client, sys; assert 'numpy' not in sys.modules")()
        ours, bare = alternate(101, start("import shmprof.client"), start("pass"))
        yield ratio_row(f"import shmprof.client, Python {version}", ours, "a bare start", bare, 2)


FORK = """
    import importlib, os, sys, time
    import shmprof.client
    if sys.argv[1] == "attached":
        shmprof.client.attach()
    for number in range(200):
        importlib.import_module(f"part{number}")
    spent = 0
    for _ in range(20):
        started = time.perf_counter()
        if not os.fork():
            os._exit(0)
        os.wait()
        spent += time.perf_counter() - started
    print(spent / 20)
"""


def python_fork(directory):
    program = write(directory / "fork.py", FORK)
    for number in range(200):
        write(directory / f"part{number}.py", "def work():\n    return 1\n" * 100)
    python = environment_with_tools("3.13", *PEERS)
    with Daemon(directory / "daemon") as daemon:

        def mean(state):
            daemon.wait_for_folds()
            return float(run(python, program, state, env=CLIENT | daemon.env).stdout)

        attached, plain = alternate(7, lambda: mean("attached"), lambda: mean("plain"))
        assert daemon.snapshot().losses == ()
    yield ratio_row("fork, _exit and wait, 200 measured files", attached, "not attached", plain)
