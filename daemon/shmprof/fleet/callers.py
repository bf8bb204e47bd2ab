"""Which user is at the other end of a loopback connection."""

import contextlib
import ipaddress
import struct

Address = tuple[str, int]

_ESTABLISHED = "01"


def _spellings(address: Address) -> set[str]:
    """As the kernel's tables have it. An IPv6 socket can connect to an IPv4 address."""
    packed = ipaddress.ip_address(address[0]).packed
    forms = [packed, bytes(10) + b"\xff\xff" + packed] if len(packed) == 4 else [packed]
    return {
        "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", form)) + f":{address[1]:04X}"
        for form in forms
    }


def user_at(theirs: Address, ours: Address) -> int | None:
    """None if it cannot be told. A socket that has been closed would show as root's."""
    local, remote = _spellings(theirs), _spellings(ours)
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as rows:
            for row in map(str.split, rows):
                if row[1] in local and row[2] in remote and row[3] == _ESTABLISHED:
                    return int(row[7])
    return None
