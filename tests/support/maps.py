"""The maps that reach a daemon, and what git says that they should hold."""

import os
import zlib
from dataclasses import replace
from pathlib import Path

import msgpack

from shmprof.protocol.fields import pack
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.packed_map import MAP_VERSION, PackedMap
from tests.support.commands import run


def maps_in(snapshot):
    """The map of each build that has one."""
    bodies = (msgpack.unpackb(one.body()) for one in snapshot.manifests.values())
    return [body["map"] for body in bodies if "map" in body]


def files_in(snapshot):
    """The project's own files in all the maps, by their base names."""
    files = (file for one in maps_in(snapshot) for file in PackedMap(one).files())
    return {os.path.basename(file.path): file for file in files if file.name}


def digests_in(snapshot):
    return {name: file.digest.hex() for name, file in files_in(snapshot).items()}


def blob_ids(*paths):
    ids = run("git", "hash-object", "--no-filters", *paths).stdout.split()
    return {Path(path).name: one for path, one in zip(paths, ids, strict=True)}


def unpacked_map(snapshot):
    """The rows of the files, and the code, of the snapshot's one map."""
    (packed,) = map(msgpack.unpackb, maps_in(snapshot))
    files, code = (msgpack.unpackb(zlib.decompress(packed[part])) for part in ("files", "code"))
    return files["files"], code


def packed_map(files, code):
    """Unlike a linker, this takes anything. `code` may be packed already."""
    code = code if isinstance(code, bytes) else pack(code)
    parts = {"files": zlib.compress(pack({"files": files}), 1), "code": zlib.compress(code, 1)}
    return pack({"version": MAP_VERSION} | parts)


def with_map(snapshot, packed):
    """The snapshot of one build, as if that had been linked with another map."""
    (old,) = snapshot.manifests.values()
    body = pack(msgpack.unpackb(old.body()) | {"map": packed})
    new = Manifest.parse(pack(msgpack.unpackb(old.data) | {"body": body}))
    series = tuple(replace(one, layout=new.layout) for one in snapshot.series)
    return replace(snapshot, series=series, manifests={new.layout.build: new})
