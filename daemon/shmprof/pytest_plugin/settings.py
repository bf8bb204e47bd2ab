"""What the command line asks of the plugin, and where the windows are."""

import os
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import pytest

from shmprof.control import Collector
from shmprof.launch.project import Measured, what_to_measure
from shmprof.mapping.remarks import Caution
from shmprof.protocol.errors import NoDaemonError, ShmprofError
from shmprof.protocol.source import parse_labels
from shmprof.transport.address import named_socket

_DEFAULT_FILE = "shmprof.snapshot"
_INSTALLED = {"site-packages", "dist-packages"}


@dataclass(frozen=True)
class Settings:
    """
    With `is_private` no daemon runs and none is named, so the run needs one of its own. The windows
    are then in `file`. Paths are absolute, since tests may change the directory.
    """

    records: bool
    revision: str | None
    socket: str | None
    is_private: bool
    file: str | None
    name: str | None
    labels: dict[str, str]
    sources: list[str]
    ignored: list[str]
    directory: str

    @classmethod
    def of(cls, config: pytest.Config, options: Any) -> "Settings":
        directory = str(config.invocation_params.dir)
        try:
            labels = dict(parse_labels(options.shmprof_label))
        except ShmprofError as error:
            raise pytest.UsageError(f"--shmprof-label: {error}") from None
        socket = named_socket(options.shmprof_socket)
        is_private = not socket and not _has_daemon()
        file = options.shmprof_file or (_DEFAULT_FILE if is_private else None)
        return cls(
            options.shmprof,
            options.shmprof_affected,
            socket and os.path.join(directory, socket),
            is_private,
            file and os.path.join(directory, file),
            options.shmprof_name,
            labels,
            [os.path.join(directory, one) for one in options.shmprof_source],
            options.shmprof_ignore,
            directory,
        )

    @property
    def measures_itself(self) -> bool:
        """A name or a label selects other processes."""
        return not (self.name or self.labels)

    def measured(self) -> Measured:
        """
        The choice of tests needs their own files measured, so the project's `source` is left to
        readers, unless it names an installed package. The note is only for a problem.
        """
        sources, branch, note = what_to_measure(self.sources, None)
        if not self.sources:
            places = [place for one in sources for place in _places_of(one)]
            is_installed = any(_INSTALLED.intersection(place.split("/")) for place in places)
            sources = places if is_installed else []
        return Measured(sources, branch, note if isinstance(note, Caution) else "")


def _places_of(source: str) -> list[str]:
    """Without importing anything, which would come before the measuring."""
    if os.path.isabs(source):
        return [source]
    top, *rest = source.split(".")
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)
    if spec is None or spec.submodule_search_locations is None:
        return [spec.origin] if spec and spec.has_location and spec.origin and not rest else []
    stems = (os.path.join(directory, *rest) for directory in spec.submodule_search_locations)
    return [path for stem in stems for path in (stem, f"{stem}.py") if os.path.exists(path)]


def _has_daemon() -> bool:
    try:
        Collector.connect().close()
    except NoDaemonError:
        return False
    except ShmprofError:
        pass  # there is one, and each test will say what is wrong with it
    return True
