"""Builds the environment that makes every Python started by a command measure itself."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import shmprof
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.python_settings import expand_source, is_package_name


@dataclass(frozen=True)
class PythonOptions:
    format: ClassVar[str] = "python"  # of the manifests that these options lead to

    source_paths: Sequence[str] = ()
    branch: bool = False
    counts: bool = False
    packages: Sequence[str] = ()  # names, which each process finds for itself

    def apply(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Do not import the client here: its libshmprof would attach this process on load."""
        for path in self.source_paths:
            if not (os.path.exists(path) or is_package_name(path)):
                raise ShmprofError(
                    f"there is no directory or file {path!r}",
                    "Give --source the directory that has the code to measure, or its package.",
                )
        sources = [one for path in self.source_paths for one in expand_source(path)]
        package = [os.path.abspath(path) for path in shmprof.__path__]
        boots = [os.path.join(path, "client", "boot") for path in package]
        boot = _joined([next(filter(os.path.isdir, boots), boots[0])])
        others = environment.get("PYTHONPATH")
        words = ["lines", *["branch"] * self.branch, *["counts"] * self.counts]
        return {
            **environment,
            "PYTHONPATH": f"{boot}:{others}" if others else boot,
            "SHMPROF_PYTHON": ",".join(words),
            "SHMPROF_PYTHON_SOURCE": _joined([*dict.fromkeys([*sources, *self.packages])]),
            "SHMPROF_PYTHON_PACKAGE": _joined(package),
        }

    def never_found(self, measured: Iterable[bytes]) -> list[str]:
        """The sources that were taken for packages, and of which no file is among those paths."""
        stems = {os.fsdecode(path).removesuffix(".py") + "/" for path in measured}
        names = (one for one in self.source_paths if is_package_name(one))
        parts = {name: f"/{name.replace('.', '/')}/" for name in names if not os.path.exists(name)}
        return [name for name, part in parts.items() if not any(part in stem for stem in stems)]


def _joined(paths: Sequence[str]) -> str:
    for path in paths:
        if ":" in path:
            raise ShmprofError(
                f"{path} has a colon, which a list of paths cannot hold", "Rename the directory."
            )
    return ":".join(paths)
