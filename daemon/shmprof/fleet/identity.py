"""
The object that identifies a store by a random id.

Daemons keep their cursors under that id. A store that is moved, or named by another URL, therefore
receives nothing twice, and a new store at an old URL receives everything.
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
    "name that `shmprof cursor list` shows on a host. With a new id, hosts push everything again."
)


def identify(objects: Objects, create: bool) -> str:
    if (data := objects.get(keys.IDENTITY)) is None:
        is_used = bool(objects.children(keys.ROOT))  # this also shows a missing bucket
        if create and not is_used:
            content = {"version": keys.LAYOUT_VERSION, "id": secrets.token_hex(16)}
            objects.put_if_absent(keys.IDENTITY, json.dumps(content).encode() + b"\n")
        data = objects.get(keys.IDENTITY)  # another host may have been first
        if data is None and is_used:
            raise StoreError(f"{objects.place} has lost its {keys.IDENTITY}", _RESTORE)
        if data is None:
            raise StoreError(
                f"nothing has been pushed to {objects.place}",
                "Give the URL that `shmprof push --to` has.",
            )
    return _parse(data, f"{objects.place}/{keys.IDENTITY}")


def _parse(data: bytes, where: str) -> str:
    try:
        content = json.loads(data)
    except (ValueError, RecursionError):
        content = None
    match content:
        case {"version": int(version)} if version > keys.LAYOUT_VERSION:
            newer = VersionError(where, version, keys.LAYOUT_VERSION)
            raise StoreError(newer.cause, newer.remedy)
        case {"version": 1, "id": str(identity)} if re.fullmatch("[0-9a-f]{32}", identity):
            return identity
    raise StoreError(f"{where} is damaged", _RESTORE)
