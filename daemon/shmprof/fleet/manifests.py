"""Where a store has each build's manifest, and reading it from there."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from shmprof.fleet import keys
from shmprof.fleet.failures import StoreError
from shmprof.fleet.objects import Objects, in_parallel
from shmprof.fleet.templates import Filling, fill_in
from shmprof.protocol.errors import MalformedError
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Layout, Manifest

_REMEDY = "Copy it from builds/ in the state directory of a daemon that has it."
_TEMPLATES_REMEDY = "Restore it, or restart `push` on a host that runs this build."


class Origin(NamedTuple):
    """A build's manifest is an object of its own, unless it has a filling."""

    build: str
    filling: Filling | None

    @property
    def key(self) -> str:
        return keys.template(self.filling.template) if self.filling else keys.manifest(self.build)

    @classmethod
    def of(cls, series: Fields, holder: Fields) -> "Origin":
        """For one of the series of a delta or of a pack's block."""
        build = series.get("build", str)
        match series.optional("template", list):
            case None:
                return cls(build, None)
            case [bytes(digest), int(n)] if 0 <= n < len(folders := holder.get("folders", list)):
                if len(digest) == 16 and isinstance(folders[n], bytes):
                    return cls(build, Filling(digest.hex(), folders[n]))
        raise MalformedError("a series' template is not a hash and one of the listed folders")


def filling_fields(filling: Filling | None, folders: dict[bytes, int]) -> dict[str, Any]:
    """What a series has beyond its counts. Its folder is numbered in `folders`."""
    if filling is None:
        return {}
    number = folders.setdefault(filling.folder, len(folders))
    return {"template": [bytes.fromhex(filling.template), number]}


class Manifests:
    """
    Reads each manifest once. It keeps all layouts, and in `kept` the manifests that `is_wanted`
    chooses. One thread may use it, and waits for `learn`'s pool.
    """

    def __init__(self, objects: Objects, is_wanted: Callable[[Layout], bool]) -> None:
        self._objects = objects
        self._is_wanted = is_wanted
        self._layouts: dict[Origin, Layout | MalformedError] = {}
        self.kept: dict[str, Manifest] = {}

    def learn(self, origins: Iterable[Origin]) -> None:
        if unknown := {origin for origin in origins if origin not in self._layouts}:
            in_parallel(self._learn, unknown)

    def layout(self, origin: Origin) -> Layout:
        """For an origin that it has learnt."""
        if isinstance(known := self._layouts[origin], MalformedError):
            raise MalformedError(known.cause, known.remedy)
        return known

    def _learn(self, origin: Origin) -> None:
        try:
            manifest = self._read(origin)
        except (MalformedError, StoreError) as error:
            cause = f"its manifest {origin.key} cannot be read: {error.cause}"
            self._layouts[origin] = MalformedError(cause, error.remedy)
        else:
            self._layouts[origin] = manifest.layout
            if self._is_wanted(manifest.layout):
                self.kept[origin.build] = manifest

    def _read(self, origin: Origin) -> Manifest:
        remedy = _TEMPLATES_REMEDY if origin.filling else _REMEDY
        if not origin.build.isalnum() or (data := self._get(origin.key)) is None:
            raise MalformedError("it is missing", remedy)
        manifest = Manifest.parse(fill_in(data, origin.filling.folder) if origin.filling else data)
        if manifest.layout.build != origin.build:
            raise MalformedError("its content does not match its name", remedy)
        return manifest

    def _get(self, key: str) -> bytes | None:
        """`compact` may have dropped it just as a host began to use it again."""
        if (data := self._objects.get(key)) is not None:
            return data
        for listed in self._objects.under(keys.DROPPED):
            was = keys.before_drop(listed.key)
            if was and was[0] == key and (data := self._objects.get(listed.key)) is not None:
                return data
        return self._objects.get(key)  # it may have been put back meanwhile
