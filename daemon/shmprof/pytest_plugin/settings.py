"""What the command line asks of the plugin, and where the windows are."""

import os
from dataclasses import dataclass
from typing import Any

import pytest

from shmprof.control import Collector
from shmprof.protocol.errors import NoDaemonError, ShmprofError
from shmprof.protocol.source import parse_labels
from shmprof.transport.address import named_socket

_DEFAULT_FILE = "shmprof.snapshot"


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


def _has_daemon() -> bool:
    try:
        Collector.connect().close()
    except NoDaemonError:
        return False
    except ShmprofError:
        pass  # there is one, and each test will say what is wrong with it
    return True
