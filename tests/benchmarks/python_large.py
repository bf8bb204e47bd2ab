"""What a Python program of many files pays when it starts and when it forks."""

import json
import statistics
import time

from tests.benchmarks.measure import Row, alternate, check_monitor_floor, monitor_floor, ratio_row
from tests.support.commands import run
from tests.support.processes import Daemon
from tests.support.python import CLIENT, VERSIONS, interpreter, lines_of, write

PART = '''
    """Part {number} of a large program."""

    import os

    LIMIT = {number}


    class Order{number}:
        def __init__(self, items):
            self.items = list(items)
            self.is_paid = False

        def total(self):
            total = 0
            for price, count in self.items:
                if count > LIMIT:
                    raise ValueError(count)
                total += price * count
            return total

        def pay(self, amount):
            if amount < self.total():
                return False
            self.is_paid = True
            return True


    def load(path):
        try:
            with open(os.fspath(path)) as file:
                return Order{number}(line.split() for line in file)
        except OSError:
            return None


    def describe(order):
        state = "paid" if order.is_paid else "open"
        return f"{{order.total()}} {{state}}"
'''

PROGRAM = """
    import importlib, json, os, sys, time
    if sys.argv[1] == "with libraries":
        import hashlib, multiprocessing.spawn
    if sys.argv[1] == "attached":
        import shmprof.client
        shmprof.client.attach(source="parts", branch=True)
    for number in range(int(sys.argv[2])):
        importlib.import_module(f"parts.part{number}")
    forks = []
    for _ in range(int(sys.argv[3])):
        started = time.perf_counter()
        if not os.fork():
            os._exit(0)
        os.wait()
        forks.append(time.perf_counter() - started)
    (peak,) = (line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM"))
    print(json.dumps([int(peak) / 1024, forks]))
"""
FILES, FILES_AT_FORK = 5000, 500
# A process has a pool from about its 66th child on.
FIRST_FORKS, LATER_FORKS = slice(0, 50), slice(100, 300)


def _write_program(directory, files):
    for number in range(files):
        write(directory / f"parts/part{number}.py", PART.format(number=number))
    return write(directory / "large.py", PROGRAM)


def _runner(python, program, daemon, state, files, forks=0, writes_bytecode=True):
    """Each call returns the seconds, the peak of resident MB, and the time of each fork."""
    env = CLIENT | daemon.env | {"PYTHONPYCACHEPREFIX": "", "PYTHONDONTWRITEBYTECODE": ""}
    if state == "floor":
        env |= monitor_floor(program.parent / "parts", env)

    def measure():
        daemon.wait_for_folds()
        started = time.perf_counter()
        options = [] if writes_bytecode else ["-B"]
        result = run(python, *options, program, state, files, forks, env=env, cwd=program.parent)
        return time.perf_counter() - started, *json.loads(result.stdout)

    return measure


def python_large(directory):
    program = _write_program(directory, FILES)
    for version in VERSIONS[1:]:
        with Daemon(directory / f"daemon-{version}") as daemon:
            _runner(interpreter(version), program, daemon, "attached", 0)()  # compiles the client
            for has_bytecode in (False, True):
                runs = [
                    _runner(interpreter(version), program, daemon, state, FILES, 0, has_bytecode)
                    for state in ("attached", "plain", "floor")
                ]
                runs[0]()
                ours, plain, floor = (list(zip(*one, strict=True)) for one in alternate(5, *runs))
                check_monitor_floor(directory / "parts")
                work = f"Import {FILES} files {'with' if has_bytecode else 'without'} .pyc"
                work += f", Python {version}"
                yield ratio_row(work, ours[0], "plain", plain[0], 1.5, floor[0])
            peak, plain_peak = statistics.median(ours[1]), statistics.median(plain[1])
            ratio = peak / plain_peak
            sizes = f"{peak:.0f} MB", f"{plain_peak:.0f} MB plain"
            yield Row("Its memory", *sizes, f"{ratio:.2f} times", "at most 2", ratio <= 2)
            snapshot = daemon.snapshot()
        assert (len(lines_of(snapshot)[0]), snapshot.losses) == (FILES, ())


def python_fork(directory):
    """The floor is a plain program with the standard modules that the client imports."""
    program = _write_program(directory, FILES_AT_FORK)
    with Daemon(directory / "daemon") as daemon:
        runs = [
            _runner(interpreter("3.13"), program, daemon, state, FILES_AT_FORK, LATER_FORKS.stop)
            for state in ("attached", "plain", "with libraries")
        ]
        results = alternate(7, *runs)
        assert daemon.snapshot().losses == ()
    for name, forks in (("its first forks", FIRST_FORKS), ("later ones", LATER_FORKS)):
        ours, plain, floor = ([statistics.mean(one[2][forks]) for one in side] for side in results)
        work = f"fork, _exit and wait, {FILES_AT_FORK} measured files: {name}"
        yield ratio_row(work, ours, "plain", plain, 2, floor)
