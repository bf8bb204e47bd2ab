"""
The directories and files that the user has chosen, as a deploy moves them and imports find them.

A source is an absolute path or a package's name. A root is a real path that one has led to.
"""

import errno
import os
import sys

from shmprof.client import _native
from shmprof.client.body import process_body
from shmprof.client.errors import AttachError
from shmprof.protocol.outline import EXPECTS_NOTHING, ROUND
from shmprof.protocol.python_settings import expand_source, is_package_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    Sources = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_WORD_SIZE = 8


def find_sources(source: "Sources | None") -> tuple[str, ...] | None:
    """Raises for a name that leads nowhere now."""
    if source is None:
        return None
    names = [source] if isinstance(source, str | os.PathLike) else source
    return tuple(sorted({found for one in names for found in _locate(os.fsdecode(one))}))


def _locate(name: str) -> list[str]:
    if os.path.exists(name):
        return expand_source(name)
    if is_package_name(name) and (paths := _locate_package(name)) is not None:
        return [name, *map(os.path.abspath, paths)]
    raise AttachError(
        errno.ENOENT,
        f"the source {name!r} is no directory, file or package",
        "Name the directory that has the code to measure.",
    )


def _locate_package(name: str) -> list[str] | None:
    """Without importing it. What is below a package in a zip file is found only by its import."""
    from importlib.util import find_spec

    top, *rest = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None or not spec.submodule_search_locations:
        return [spec.origin] if spec and spec.origin and spec.has_location and not rest else None
    directories = list(spec.submodule_search_locations)
    if not rest:
        return directories
    stems = (os.path.join(directory, *rest) for directory in directories)
    paths = [path for stem in stems for path in (stem, f"{stem}.py") if os.path.exists(path)]
    return None if not paths and all(map(os.path.isdir, directories)) else paths


def _imported_from(name: str) -> list[str]:
    """A module is in sys.modules before its code starts. One that `-m` runs is __main__ there."""
    for module in (sys.modules.get(name), sys.modules.get("__main__")):
        if not issubclass(type(module), type(sys)):
            continue
        namespace = object.__getattribute__(module, "__dict__")  # does not load a lazy module
        if getattr(namespace.get("__spec__"), "name", None) == name:
            try:
                places = list(namespace.get("__path__") or [namespace.get("__file__")])
            except (KeyError, TypeError):  # such as a namespace package whose parent is gone
                return []
            return [place for place in places if type(place) is str]
    return []


def first_roots(sources: tuple[str, ...]) -> tuple[str, ...]:
    """A path that is gone, beside a link, is taken for a release to which that link once led."""
    paths = {path: os.path.realpath(path) for path in sources if os.path.isabs(path)}
    has_links = any(path != real for path, real in paths.items())
    kept = (real for path, real in paths.items() if path != real or os.path.lexists(path))
    return tuple(sorted(set(kept if has_links else paths.values())))


def open_process_module(roots: tuple[str, ...] | None, expects: int) -> "_native.Handle | None":
    """It tells readers where to look for the files that never ran."""
    program = os.fsencode(sys.executable or "python")
    words = expects * os.sysconf("SC_PAGE_SIZE") // _WORD_SIZE
    return _native.open_module(program, process_body(roots), ROUND, words, 0)


class Roots:
    """
    `known` only grows, since a process may still run an older release. Any thread may use this with
    no lock: two may repeat the same work, and each container is copied before it is walked.
    """

    def __init__(self, sources: tuple[str, ...], is_own_code: "Callable[[str], bool]") -> None:
        self._is_own_code = is_own_code
        self._places = {path: os.path.realpath(path) for path in sources if os.path.isabs(path)}
        self._moving = [path for path in self._places if self._can_move(path)]
        self._packages = [name for name in sources if not os.path.isabs(name)]
        self._directories = {os.path.basename(path).removesuffix(".py") for path in self._places}
        self._seen = set(self._places)
        self._left: set[str] = set()
        self.known = set(self._places.values())

    def _can_move(self, path: str) -> bool:
        return self._places[path] != path or not os.path.exists(path)

    def look_again(self) -> None:
        """Follow the links and the packages to where they are now."""
        for name in self._packages:
            for place in _imported_from(name):
                if place not in self._seen:
                    self._add(name, place)
        for path in self._moving[:]:
            if (real := os.path.realpath(path)) != self._places[path]:
                self._left.add(self._places[path])
                self._places[path] = real
        self._announce()

    def find_the_rest(self) -> None:
        """For the end of the program, so that a package that it never imported is at 0%."""
        for name in set(self._packages) - self._directories - set(sys.modules):
            for place in _locate_package(name) or ():
                self._add(name, place)
        self._announce()

    def _announce(self) -> None:
        now = set(self._places.copy().values())
        if new := now - self.known:
            self.known |= new
            open_process_module(tuple(sorted(now - self._left | new)), EXPECTS_NOTHING)

    def _add(self, name: str, place: str) -> None:
        """The name of a directory such as `html` or `redis` does not bring in a library."""
        real = os.path.realpath(place)
        if name not in self._directories or self._is_own_code(real):
            self._places[place] = real
            self._moving += [place] * self._can_move(place)
        self._seen.add(place)
