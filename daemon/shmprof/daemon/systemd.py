"""Socket activation, readiness and FDSTORE, as in sd_listen_fds(3) and sd_notify(3)."""

import logging
import os
import socket
import stat

from shmprof.transport import channel
from shmprof.transport.descriptor import Descriptor

log = logging.getLogger(__name__)

_FIRST_FD = 3
_SEND_TIMEOUT = 1.0


class ServiceManager:
    """
    Holds the sockets and descriptors that systemd passed in, until their users take them. Without
    systemd it does nothing. Only the event loop may use it.
    """

    def __init__(self, enabled: bool) -> None:
        environment = dict(os.environ) if enabled else {}
        self.listeners: list[tuple[str, socket.socket]] = []
        self.kept_descriptors: list[tuple[str, Descriptor]] = []
        if environment.get("LISTEN_PID") == str(os.getpid()):
            names = environment.get("LISTEN_FDNAMES", "").split(":")
            for index in range(int(environment.get("LISTEN_FDS", "0"))):
                self._adopt(_FIRST_FD + index, names[index] if index < len(names) else "")
        self._kept = {name for name, _ in self.kept_descriptors}
        self._address = environment.get("NOTIFY_SOCKET", "")

    def _adopt(self, fd: int, name: str) -> None:
        os.set_inheritable(fd, False)
        if stat.S_ISSOCK(os.fstat(fd).st_mode):
            self.listeners.append((name, socket.socket(fileno=fd)))
        else:
            self.kept_descriptors.append((name, Descriptor(fd)))

    def notify(self, text: str, descriptor: Descriptor | None = None) -> bool:
        """Returns whether the message was sent."""
        if not self._address:
            return False
        address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.settimeout(_SEND_TIMEOUT)
                manager.connect(address)
                channel.send(manager, text.encode(), descriptor)
        except OSError as error:
            log.warning("cannot notify the service manager: %s", error)
            return False
        return True

    def keep_descriptor(self, name: str, descriptor: Descriptor) -> None:
        """One that it has is not sent again, since it compares each with all that it holds."""
        if name not in self._kept and self.notify(
            f"FDSTORE=1\nFDPOLL=0\nFDNAME={name}", descriptor
        ):
            self._kept.add(name)

    def drop_descriptor(self, name: str) -> None:
        self._kept.discard(name)
        self.notify(f"FDSTOREREMOVE=1\nFDNAME={name}")


def descriptor_name(inode: int) -> str:
    """The name is short because systemd returns all names in one variable of at most 128 KiB."""
    return f"{inode:x}"
