"""Go's toolchains, and the test program. Run as a module, it prints the main one's directory."""

import functools
import shutil
from pathlib import Path

from shmprof.protocol.toolchains import GO
from tests.support import conda, debian
from tests.support.commands import PROGRAMS, ROOT, environment, run, shmprof

OLDEST_GO, MAIN_GO, NEWEST_GO = GO.tested
OTHER_GOS = [OLDEST_GO, NEWEST_GO]
_SUITES = {MAIN_GO: "trixie", NEWEST_GO: "forky"}


@functools.cache
def programs_of(version):
    if version not in _SUITES:
        return conda.programs_of(f"go-nocgo={version}")
    packages = [f"golang-{version}-go", f"golang-{version}-src"]
    files = debian.files_of_all(f"golang-{version}", packages, _SUITES[version])
    return files / f"usr/lib/go-{version}/bin"


class Go:
    """One release. It fetches nothing, and keeps its build cache in ours."""

    def __init__(self, version=MAIN_GO):
        self.version = version
        self.env = {
            "PATH": f"{programs_of(version)}:{environment()['PATH']}",
            "GOCACHE": ROOT / ".cache" / "go-build",
            "GOFLAGS": "-buildvcs=false",
            "CGO_ENABLED": 0,
            "GOENV": "off",
            "GOPROXY": "off",
            "GOROOT": "",
            "GOTOOLCHAIN": "local",
        }

    def stock(self, *arguments, env=None, **options):
        return run("go", *arguments, env=self.env | (env or {}), **options)

    def ours(self, *arguments, env=None, **options):
        return shmprof("go", *arguments, env=self.env | (env or {}), **options)

    def build_both(self, source, directory, *arguments, **options):
        """Our build and the stock one, which have the same name."""
        ours, stock = directory / "ours/driver", directory / "stock/driver"
        self.ours("build", "-o", ours, *arguments, cwd=source, **options)
        self.stock("build", "-covermode=atomic", "-o", stock, *arguments, cwd=source, **options)
        return ours, stock

    def profile_in(self, directory):
        """The text of the files that a program has written to its GOCOVERDIR."""
        self.stock("tool", "covdata", "textfmt", f"-i={directory}", f"-o={directory}.txt")
        return Path(f"{directory}.txt").read_text()


def copy_program(destination):
    return Path(shutil.copytree(PROGRAMS / "go", destination))


def cover_directory(name):
    Path(name).mkdir()
    return {"GOCOVERDIR": Path(name).absolute()}


def exported(*arguments, **options):
    command = ["export", "--format", "coverprofile", "--strict", "-o", "-"]
    return shmprof(*command, *arguments, **options).stdout


if __name__ == "__main__":
    print(programs_of(MAIN_GO))
