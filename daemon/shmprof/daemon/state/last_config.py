"""
Keeps a daemon that systemd starts from staying down because of a mistake in its config.

Each config that is accepted is copied to the state directory. If a later one is refused, the
daemon runs on the copy. But a start that replaces a running daemon first fails once, so that
whoever typed `systemctl restart` is told. systemd then tries again.
"""

import logging
import os

from shmprof.daemon.config import Config, parse_config, read_config
from shmprof.daemon.state.recovery import boot_id
from shmprof.daemon.systemd import ServiceManager
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.text import printable
from shmprof.system.output import replace_file

log = logging.getLogger(__name__)


class LastConfig:
    """Owns the copy, and a file that names the boot in which a daemon last started."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._copy = os.path.join(directory, "last-config.toml")
        self._started = os.path.join(directory, "last-boot")
        self._accepted = b""

    def load(self, path: str, manager: ServiceManager) -> Config:
        try:
            data = read_config(path)
            config = parse_config(data, path)
        except ShmprofError as error:
            manager.notify(f"STATUS={printable(str(error))}")
            if self._take_start() or not os.path.exists(self._copy):
                raise
            data = read_config(self._copy)
            config = parse_config(data, self._copy)
            text = f"running on the last config that was accepted, because of this: {error}"
            log.error("%s", text)
            manager.notify(f"STATUS={printable(text)}")
        self._accepted = data
        return config

    def note_start(self) -> None:
        """Call this once the daemon owns the directory and serves."""
        try:
            replace_file(self._copy, self._accepted, 0o600)
            replace_file(self._started, boot_id().encode(), 0o600)
        except OSError as error:
            log.warning("cannot keep a copy of the config in %s: %s", self._directory, error)

    def _take_start(self) -> bool:
        """Whether a daemon has started in this boot, and since this was last asked."""
        try:
            with open(self._started, "rb") as file:
                os.unlink(self._started)
                return file.read() == boot_id().encode()
        except OSError:
            return False
