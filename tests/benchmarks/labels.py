"""A metric that is looked up by its labels at every use, beside prometheus_client's."""

import statistics
from pathlib import Path

from tests.benchmarks.measure import Row, alternate
from tests.support.commands import run
from tests.support.processes import Daemon
from tests.support.python import CLIENT, VERSIONS, environment_with_tools, samples_in, write

PROGRAM = """
    import importlib, sys, time, timeit
    module, statement, calls = sys.argv[1], sys.argv[2], int(sys.argv[3])
    if module != "prometheus_client":
        importlib.import_module("shmprof.client").attach(source=[])
    client = importlib.import_module(module)
    requests = client.Counter("requests", "", ["method", "route", "status"])
    seconds = client.Histogram("seconds", "", ["route"])
    busy = client.Gauge("busy", "", ["route"], multiprocess_mode="sum")
    timer = timeit.Timer(f"{statement};" * 10, timer=time.process_time, globals=globals())
    print(timer.timeit(calls // 10) / calls)
"""
# Each statement, and how many times faster it has to be.
STATEMENTS = {
    "requests.labels('GET', '/', '200').inc()": 10,
    "requests.labels(method='GET', route='/', status=200).inc()": 10,
    "seconds.labels('/').observe(0.25)": None,
    "busy.labels('/').inc()": None,
}
ROUNDS, OUR_CALLS, THEIR_CALLS = 5, 500_000, 30_000


def python_labels(directory):
    program = write(directory / "labels.py", PROGRAM)
    with Daemon(directory / "daemon") as daemon:
        env = CLIENT | daemon.env | {"PROMETHEUS_MULTIPROC_DIR": directory}
        for version in VERSIONS:
            python = environment_with_tools(version, "prometheus_client")

            def each(*arguments, python=python):
                return lambda: float(run(python, program, *arguments, env=env).stdout)

            for statement, least in STATEMENTS.items():
                ours, theirs = alternate(
                    ROUNDS,
                    each("shmprof.client.prometheus", statement, OUR_CALLS),
                    each("prometheus_client", statement, THEIR_CALLS),
                )
                ratio = statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
                own, peer = (f"{statistics.median(times) * 1e9:.0f} ns" for times in (ours, theirs))
                yield Row(
                    f"{statement}, Python {version}",
                    own,
                    f"{peer} prometheus_client, multiprocess",
                    f"{ratio:.1f} times faster",
                    f"at least {least}" if least else "",
                    least and ratio >= least,
                )
        samples, calls = samples_in(daemon.snapshot()), len(VERSIONS) * ROUNDS * OUR_CALLS
        assert samples["requests_total{method=GET,route=/,status=200}"] == 2 * calls
        assert samples["seconds_count{route=/}"] == samples["busy{route=/}"] == calls
        assert list(Path(directory).glob("counter_*.db"))
