"""
The object that makes a place a store, and gives it an id.

Daemons keep their cursors under that id. So a store that is moved, or spelled another way, gets
nothing twice, and a new one in an old one's place gets everything.
"""

import json
import re
import secrets

from shmprof.fleet import keys
from shmprof.fleet.failures import StoreError
from shmprof.fleet.objects import Objects
from shmprof.protocol.errors import VersionError

_RESTORE = (
    f'Restore it, or write {{"version": {keys.LAYOUT_VERSION}, "id": "CURSOR"}} there, with the '
    "name that `shmprof cursor list` shows on a host. A new id would make hosts push all again."
)


def identify(objects: Objects, create: bool) -> str:
    if (data := objects.get(keys.MARKER)) is None:
        is_used = bool(objects.children(keys.ROOT))  # this also shows a missing bucket
        if create and not is_used:
            marker = {"version": keys.LAYOUT_VERSION, "id": secrets.token_hex(16)}
            objects.put_if_absent(keys.MARKER, json.dumps(marker).encode() + b"\n")
        data = objects.get(keys.MARKER)  # another host may have been first
        if data is None and is_used:
            raise StoreError(f"{objects.place} has lost its {keys.MARKER}", _RESTORE)
        if data is None:
            raise StoreError(
                f"nothing has been pushed to {objects.place}",
                "Give the URL that `shmprof push --to` has.",
            )
    return _parse(data, f"{objects.place}/{keys.MARKER}")


def _parse(data: bytes, where: str) -> str:
    try:
        marker = json.loads(data)
    except (ValueError, RecursionError):
        marker = None
    match marker:
        case {"version": int(version)} if version > keys.LAYOUT_VERSION:
            newer = VersionError(where, version, keys.LAYOUT_VERSION)
            raise StoreError(newer.cause, newer.remedy)
        case {"version": 1, "id": str(identity)} if re.fullmatch("[0-9a-f]{32}", identity):
            return identity
    raise StoreError(f"{where} is damaged", _RESTORE)
