"""Which source files are measured."""

import errno
import os
import sys

from shmprof.client.errors import AttachError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

    Sources = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_INSTALLED = {"site-packages", "dist-packages"}


def find_roots(source: "Sources | None") -> tuple[str, ...] | None:
    """The real paths of the directories, files and packages that the user has named."""
    if source is None:
        return None
    names = [source] if isinstance(source, str | os.PathLike) else source
    return tuple(sorted({os.path.realpath(path) for one in names for path in _locate(one)}))


def _locate(given: "str | os.PathLike[str]") -> list[str]:
    name = os.fsdecode(given)
    found = [name] if os.path.exists(name) else _locate_package(name)
    if not found:
        raise AttachError(
            errno.ENOENT,
            f"the source {name!r} is no directory, file or package",
            "Name the directory that has the code to measure.",
        )
    return found


def _locate_package(name: str) -> list[str]:
    """Without importing it."""
    from importlib.util import find_spec

    top, *rest = parts = name.split(".")
    try:
        spec = find_spec(top) if all(part.isidentifier() for part in parts) else None
    except (ImportError, ValueError):
        return []
    if spec is None or not spec.submodule_search_locations:
        return [spec.origin] if spec and spec.origin and spec.has_location and not rest else []
    paths = [os.path.join(directory, *rest) for directory in spec.submodule_search_locations]
    return [path for stem in paths for path in (stem, f"{stem}.py") if os.path.exists(path)]


def _is_within(path: str, root: str) -> bool:
    return path == root or path.startswith(root.rstrip("/") + "/")


class Scope:
    """
    All under the roots, or with None, everywhere. The standard library and installed packages are
    left out, unless a root lies among them.
    """

    def __init__(self, roots: tuple[str, ...] | None) -> None:
        self._roots = ("/",) if roots is None else roots
        self._real_directories: dict[str, str] = {}
        self._own = os.path.dirname(os.path.realpath(__file__))
        library = os.path.dirname(os.path.realpath(getattr(os, "__file__", __file__)))
        self._foreign = [library, *map(os.path.realpath, sys.modules["shmprof"].__path__)]
        if os.path.basename(scripts := os.path.dirname(sys.executable or "")) == "bin":
            self._foreign.append(os.path.realpath(scripts))

    def path_of(self, filename: str) -> str | None:
        """The real path of a file that is measured."""
        path = self._resolve(filename)
        if _is_within(path, self._own):
            return None
        return path if any(self._has(root, path) for root in self._roots) else None

    def _has(self, root: str, path: str) -> bool:
        return (
            _is_within(path, root)
            and _INSTALLED.isdisjoint(path[len(root) :].split("/"))
            and not any(_is_within(path, one) > _is_within(root, one) for one in self._foreign)
        )

    def _resolve(self, filename: str) -> str:
        if not os.path.isabs(filename) or os.path.islink(filename):
            return os.path.realpath(filename)
        directory, name = os.path.split(filename)
        if directory not in self._real_directories:
            self._real_directories[directory] = os.path.realpath(directory)
        return os.path.join(self._real_directories[directory], name)
