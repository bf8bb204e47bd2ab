"""Which user is at the other end of a loopback connection."""

import contextlib
import ipaddress
import struct

Address = tuple[str, int]

_ESTABLISHED = "01"


def _spellings(address: Address) -> set[str]:
    """Format an address as in /proc/net/tcp, and also as IPv4-mapped IPv6 for tcp6."""
    packed = ipaddress.ip_address(address[0]).packed
    forms = [packed, bytes(10) + b"\xff\xff" + packed] if len(packed) == 4 else [packed]
    return {
        "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", form)) + f":{address[1]:04X}"
        for form in forms
    }


def user_at(theirs: Address, ours: Address) -> int | None:
    """Return the caller's uid, or None. Closed sockets are skipped, as they show uid 0."""
    local, remote = _spellings(theirs), _spellings(ours)
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(OSError), open(table) as rows:
            for row in map(str.split, rows):
                if row[1] in local and row[2] in remote and row[3] == _ESTABLISHED:
                    return int(row[7])
    return None
