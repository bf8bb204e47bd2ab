"""
Puts one-line faults into two real projects, and checks that every test that then fails is among
those that `affected` names. Exits with 1 if one is not.

    python -m tests.soak.faults [FAULTS [SEED]]
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.commands import environment, run, shmprof
from tests.support.compilers import CLANG
from tests.support.debian import source_of
from tests.support.processes import Daemon
from tests.support.projects import commit
from tests.support.pypi import environment_with
from tests.support.python import unpack_suite

SWAPS = [(" == ", " != "), (" != ", " == "), (" < ", " >= "), (" > ", " <= "), (" + ", " - ")]
SWAPS += [(" and ", " or "), (" && ", " || "), ("True", "False"), ("False", "True")]
SWAPS += [(" is not ", " is "), ("if not ", "if "), ("if (!", "if ("), (" = 0", " = 1")]
PATIENT = 30
LIMITED = ["prlimit", f"--as={4 << 30}", "--"]  # a fault can make a loop that allocates


class Jinja:
    """Its suite under pytest."""

    def __init__(self, directory, daemon):
        source, self._tests, self._options = unpack_suite("jinja2", directory)
        self.top, self.sources = self._options["cwd"], sorted(source.glob("*.py"))
        needed = [environment_with(one)["PYTHONPATH"] for one in ("markupsafe", "trio")]
        self._options["env"]["PYTHONPATH"] = ":".join([str(source.parent), *needed])
        commit(self.top, {".gitignore": "__pycache__\n"}, "v1")
        self._pytest("--shmprof", **daemon.env)

    def _pytest(self, *options, **variables):
        # A fault keeps a file's size, and can keep its time too, so cached bytecode would hide it.
        env = self._options["env"] | {"PYTHONDONTWRITEBYTECODE": 1} | variables
        command = [*LIMITED, sys.executable, *self._tests, "--tb=no", *options]
        return run(*command, cwd=self.top, env=env, status=None).stdout

    def passing(self, seconds):
        said = self._pytest(f"--timeout={seconds}", "-rp", "--continue-on-collection-errors")
        return set(re.findall(r"(?m)^PASSED (.*)", said))


class Jansson:
    """Its suite as CMake lists it, with a process for each test."""

    def __init__(self, directory, daemon):
        self.top, self._plain = source_of("jansson", directory / "jansson"), directory / "plain"
        self.sources = sorted(self.top.glob("src/*.[ch]"))
        commit(self.top, {}, "v1")
        for build, launcher in (
            (directory / "measured", "shmprof;cc;--coverage"),
            (self._plain, ""),
        ):
            options = [f"-DCMAKE_C_{kind}_LAUNCHER={launcher}" for kind in ("COMPILER", "LINKER")]
            options += [f"-DCMAKE_C_COMPILER={CLANG}", "-DJANSSON_BUILD_DOCS=OFF"]
            run("cmake", "-S", self.top, "-B", build, *options)
            run("cmake", "--build", build, "-j2")
        for name, command, cwd in self._tests(directory / "measured"):
            shmprof("window", "run", name, "--", *command, cwd=cwd, env=daemon.env, status=None)

    def _tests(self, build):
        for test in json.loads(run("ctest", "--show-only=json-v1", cwd=build).stdout)["tests"]:
            properties = {one["name"]: one["value"] for one in test["properties"]}
            yield test["name"], test["command"], properties["WORKING_DIRECTORY"]

    def passing(self, seconds):
        """None if it does not compile."""
        if run("cmake", "--build", self._plain, "-j2", status=None).returncode:
            return None
        options = {"env": environment(), "capture_output": True}
        return {
            name
            for name, command, cwd in self._tests(self._plain)
            if not subprocess.run(
                [*LIMITED, "timeout", str(seconds), *command], cwd=cwd, check=False, **options
            ).returncode
        }


def faults_in(project, dice):
    """Every swap in every line that is no comment, shuffled."""
    found = []
    for path in project.sources:
        for number, line in enumerate(path.read_text().splitlines()):
            if not line.lstrip().startswith(("# ", "/*", "*", "//")):
                found += [(path, number, old, new) for old, new in SWAPS if old in line]
    dice.shuffle(found)
    return found


def check(kind, count, seed):
    """Only a fault that makes some test fail is one of the `count`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch, Daemon(Path(scratch, "d")) as daemon:
        project = kind(Path(scratch), daemon)
        every, shares, missed = project.passing(PATIENT), [], 0
        assert every, f"no test of {kind.__name__} passes"
        for path, number, old, new in faults_in(project, random.Random(seed)):
            lines = (text := path.read_text()).splitlines(keepends=True)
            lines[number] = lines[number].replace(old, new, 1)
            path.write_text("".join(lines))
            if (passing := project.passing(2)) is not None and (failed := every - passing):
                answer = shmprof("affected", "v1", "--json", cwd=project.top, env=daemon.env)
                skipped = every & {*json.loads(answer.stdout)["unaffected"]}
                if failed & skipped:  # a busy machine can make a test run out of time
                    failed -= project.passing(PATIENT)
                shares.append(len(skipped) / len(every))
                missed += bool(failed & skipped)
                place = f"{path.name}:{number + 1}"
                print(f"{place}: {len(failed)} fail, {len(skipped)} of {len(every)} are skipped")
                if failed & skipped:
                    print(f"  MISSED {len(failed & skipped)}, such as {min(failed & skipped)}")
            path.write_text(text)
            if len(shares) == count:
                break
    share = sum(shares) / len(shares)
    print(f"{kind.__name__}: {missed} of {len(shares)} faults missed, {share:.0%} of tests skipped")
    return missed


if __name__ == "__main__":
    arguments = [*map(int, sys.argv[1:]), *(50, 0)[len(sys.argv) - 1 :]]
    sys.exit(any([check(kind, *arguments) for kind in (Jinja, Jansson)]))  # noqa: C419
