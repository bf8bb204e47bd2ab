"""tests/programs/python/metered.py twice: with shmprof, and with prometheus_client."""

import sys
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from prometheus_client.parser import text_string_to_metric_families

from shmprof.formats.export import to_prometheus
from tests.support.commands import ROOT
from tests.support.python import CLIENT

PROGRAM = ROOT / "tests/programs/python/metered.py"


def parsed(text, numbers):
    """Each family's type and help, and each sample's value. A process's number replaces its pid."""
    found = {}
    for family in text_string_to_metric_families(text.decode()):
        found[family.name] = family.type, family.documentation
        for name, labels, value, *_ in family.samples:
            labels.pop("process", None)
            if "pid" in labels:
                labels["pid"] = numbers[int(labels["pid"])]
            key = (name, *sorted(labels.items()))
            assert key not in found
            found[key] = value
    return found


class Twins:
    """Both get the same commands. `start` is the fixture."""

    def __init__(self, start, env, python=sys.executable, prefix=(), directory="theirs", **popen):
        self._directory = Path(directory).absolute()
        self._directory.mkdir()
        env = CLIENT | {"SHMPROF_TIMEOUT": 60} | env
        self.ours = start(*prefix, python, PROGRAM, "shmprof.client.prometheus", env=env, **popen)
        env = {"PROMETHEUS_MULTIPROC_DIR": self._directory}
        self.theirs = start(sys.executable, PROGRAM, "prometheus_client", env=env)
        self.our_numbers, self._their_numbers = {}, {}
        self.run(0, "pass")

    def run(self, number, code):
        self.our_numbers[self.ours(number, code)] = number
        self._their_numbers[self.theirs(number, code)] = number

    def hire(self, *numbers):
        for number in numbers:
            self.run(0, f"fork({number})")
            self.run(number, f"work({number})")

    def recycle(self, numbers):
        """Every other one is killed."""
        for number in numbers:
            self.hire(number)
            self.run(0, f"end({number}, {number % 2}); reap()")

    def mark_dead(self, number):
        (pid,) = (pid for pid, own in self._their_numbers.items() if own == number)
        mark_process_dead(pid, str(self._directory))

    def expected(self):
        registry = CollectorRegistry()
        MultiProcessCollector(registry, str(self._directory))
        return parsed(generate_latest(registry), self._their_numbers)

    def found(self, snapshot):
        text, remarks = to_prometheus(snapshot)
        assert remarks.gaps == []
        return parsed(text, self.our_numbers)

    def assert_equal(self, snapshot):
        assert self.found(snapshot) == self.expected()
