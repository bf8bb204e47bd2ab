"""What the steps of a Go build have in common."""

import os

from shmprof.protocol.errors import ShmprofError
from shmprof.toolchain.flags import NATIVE

CLIENT = os.path.join(NATIVE, "go")
# Go 1.22 has its coverage runtime in the first, and later releases in the second.
RUNTIMES = ("runtime/coverage", "internal/coverage/cfile")


def option_of(command: list[str], name: str) -> str | None:
    """The last value of a tool's option, which is given as `-name value` or `-name=value`."""
    for at in reversed(range(len(command))):
        if command[at].startswith(f"{name}="):
            return command[at].partition("=")[2]
        if command[at] == name and at + 1 < len(command):
            return command[at + 1]
    return None


def unknown_go(what: str) -> ShmprofError:
    return ShmprofError(
        f"this Go does not work as shmprof expects: {what}",
        "Upgrade shmprof, or build with an earlier release of Go.",
    )
