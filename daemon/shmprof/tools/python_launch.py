"""The environment in which every Python that a command starts is measured."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import shmprof
from shmprof.protocol.errors import ShmprofError


@dataclass(frozen=True)
class PythonOptions:
    sources: Sequence[str] = ()
    branch: bool = False
    counts: bool = False

    def apply(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Importing the client here would load a libshmprof that acts on the environment."""
        for source in self.sources:
            if not os.path.exists(source):
                raise ShmprofError(
                    f"there is no directory or file {source!r}",
                    "Give --source the directory that has the code to measure.",
                )
        package = [os.path.abspath(path) for path in shmprof.__path__]
        boots = [os.path.join(path, "client", "boot") for path in package]
        boot = _joined([next(filter(os.path.isdir, boots), boots[0])])
        others = environment.get("PYTHONPATH")
        words = ["lines", *["branch"] * self.branch, *["counts"] * self.counts]
        return {
            **environment,
            "PYTHONPATH": f"{boot}:{others}" if others else boot,
            "SHMPROF_PYTHON": ",".join(words),
            "SHMPROF_PYTHON_SOURCE": _joined([os.path.realpath(path) for path in self.sources]),
            "SHMPROF_PYTHON_PACKAGE": _joined(package),
        }


def _joined(paths: Sequence[str]) -> str:
    for path in paths:
        if ":" in path:
            raise ShmprofError(
                f"{path} has a colon, which a list of paths cannot hold", "Rename the directory."
            )
    return ":".join(paths)
