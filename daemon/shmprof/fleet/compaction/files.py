"""Moves a pack's large objects between the store and temporary files, and checks them."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import IO

from shmprof.fleet import keys
from shmprof.fleet.heads import Entry
from shmprof.fleet.objects import Objects
from shmprof.fleet.packs import RESTORE
from shmprof.protocol.errors import MalformedError

PACK = "pack"

_CHUNK = 16 << 20
_NOTICE = b"""\
`shmprof compact` has merged this day's objects. A reader that does not know of that would give
wrong totals, and this object is here to make it fail. Use a newer shmprof: see its docs/store.md.
"""


def put_notice(objects: Objects, key: str) -> None:
    objects.put(key, _NOTICE)


def upload(objects: Objects, entry: Entry, files: Mapping[str, IO[bytes]]) -> Entry:
    """`files` has the pack and its tables. Returns the entry with their digests."""
    digests = {}
    for name, file in files.items():
        file.seek(0)
        digest = hashlib.sha256()
        while chunk := file.read(_CHUNK):
            digest.update(chunk)
        digests[name] = digest.hexdigest()
        if name != PACK and objects.size(notice := _notice_of(entry, name)) is None:
            put_notice(objects, notice)
        objects.put_file(_key_of(entry, name), file)
    return replace(entry, digests=tuple(sorted(digests.items())))


def chunks(objects: Objects, entry: Entry, name: str) -> Iterator[bytes]:
    """
    The pack or one of its tables, or nothing for a table that has expired. After the last chunk it
    raises MalformedError if they are not what was uploaded.
    """
    key, digest = _key_of(entry, name), hashlib.sha256()
    size = objects.size(key)
    if size is None and name != PACK and objects.size(_notice_of(entry, name)) is None:
        return
    for start in range(0, size or 0, _CHUNK):
        digest.update(
            chunk := objects.get_range(key, start, min(_CHUNK, (size or 0) - start)) or b""
        )
        yield chunk
    if digest.hexdigest() != dict(entry.digests).get(name):
        state = "missing" if size is None else "damaged"
        raise MalformedError(f"{objects.place}/{key} is {state}", RESTORE)


def _key_of(entry: Entry, name: str) -> str:
    return entry.key if name == PACK else entry.rows(name)


def _notice_of(entry: Entry, table: str) -> str:
    return f"{entry.partition(table)}/{keys.TABLES_NOTICE}"
