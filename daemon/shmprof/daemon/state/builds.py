"""
The manifests that the daemon knows: one file for each build, named by its hash.

A client names a manifest by a key of its own choosing. Each owner has separate keys, so a false key
can corrupt only that owner's profile.
"""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Callable, Container
from typing import NamedTuple

from shmprof.daemon.state.database import StateError, damaged, no_room
from shmprof.daemon.state.records import Records
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.manifest import Layout, Manifest
from shmprof.system.output import replace_file, sync_directory

# The least disk space that a file takes.
_BLOCK = 4096
# A layout with more runs would take more memory than its manifest is charged for.
_MOST_RUNS_CACHED = 64


class _Known(NamedTuple):
    build: str
    size: int


class Builds:
    """
    Owns the manifest files and the map from keys to builds. Any thread may use it, and `find` and
    `bytes_of` never block.
    """

    def __init__(self, directory: str, records: Records, is_kept: bool) -> None:
        self._is_kept = is_kept
        self._directory = directory
        self._records = records
        self._lock = threading.Lock()
        self._layouts: dict[str, Layout] = {}
        self._unsaved: dict[tuple[int, bytes], Manifest] = {}
        self._claims = {(row[0], row[1]): _Known(*row[2:]) for row in records.claims()}
        self._bytes: Counter[int] = Counter()
        for (owner, _), known in self._claims.items():
            self._bytes[owner] += known.size

    def find(self, owner: int, key: bytes) -> str | None:
        known = self._claims.get((owner, key))
        return known.build if known else None

    def bytes_of(self, owner: int) -> int:
        return self._bytes[owner]

    def learn(self, owner: int, key: bytes, data: bytes, in_region: bool = False) -> None:
        """
        Add a manifest, unless the key already has one. A manifest that is `in_region` stays
        readable there until the fold, so if the disk is full it is kept in memory until `save`.
        """
        manifest = Manifest.parse(data)
        known = _Known(manifest.layout.build, max(len(data), _BLOCK))
        with self._lock:
            if (owner, key) in self._claims:
                return
            try:
                self._write(owner, key, manifest)
            except StateError:
                if not in_region:
                    raise
                self._unsaved[owner, key] = manifest
            self._claims[owner, key] = known
            self._bytes[owner] += known.size

    def save(self) -> None:
        """Write the manifests kept in memory. Call this before saving anything that needs them."""
        with self._lock:
            for claim, manifest in list(self._unsaved.items()):
                if claim in self._claims:
                    self._write(*claim, manifest)
                del self._unsaved[claim]

    def _write(self, owner: int, key: bytes, manifest: Manifest) -> None:
        build = manifest.layout.build
        try:
            if not os.path.exists(self._path(build)):
                replace_file(self._path(build), manifest.data, 0o600, sync=self._is_kept)
                if self._is_kept:
                    sync_directory(self._directory)
        except OSError as error:
            raise no_room(self._directory, error.strerror) from error
        self._records.add_claim(owner, key, build, max(len(manifest.data), _BLOCK))

    def layout(self, build: str) -> Layout:
        if (layout := self._layouts.get(build)) is None:
            layout = self.manifest(build).layout
            if len(layout.runs) <= _MOST_RUNS_CACHED:
                self._layouts[build] = layout
        return layout

    def manifest(self, build: str) -> Manifest:
        for manifest in list(self._unsaved.values()):
            if manifest.layout.build == build:
                return manifest
        path = self._path(build)
        try:
            with open(path, "rb") as file:
                manifest = Manifest.parse(file.read())
        except (OSError, MalformedError) as error:
            raise damaged(path, error) from error
        if manifest.layout.build != build:
            raise damaged(path, "its content does not match its name")
        return manifest

    def size(self, build: str) -> int:
        """Return the size of a manifest that has been saved."""
        try:
            return os.path.getsize(self._path(build))
        except OSError as error:
            raise damaged(self._path(build), error) from error

    def drop_claims(self, in_use: Callable[[int, bytes, str], bool]) -> list[tuple[int, bytes]]:
        """Drop unused keys. Call this on the event loop, so no attach races it, then `purge`."""
        unused = [
            claim for claim, known in list(self._claims.items()) if not in_use(*claim, known.build)
        ]
        for claim in unused:
            self._bytes[claim[0]] -= self._claims.pop(claim).size
        return unused

    def purge(self, dropped: list[tuple[int, bytes]], saved: Container[str]) -> None:
        """Delete every file that no key and no saved series refers to."""
        with self._lock:
            self._records.remove_claims(claim for claim in dropped if claim not in self._claims)
            self._records.flush()  # a claim must never refer to a deleted file
            claimed = {known.build for known in list(self._claims.values())}
            for name in os.listdir(self._directory):
                if name not in claimed and name not in saved:
                    self._layouts.pop(name, None)
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(self._path(name))

    def _path(self, build: str) -> str:
        return os.path.join(self._directory, build)
