"""Which source files are measured, and where each one's project starts."""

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
    if not rest:  # they may be in a zip file
        return paths
    return [path for stem in paths for path in (stem, f"{stem}.py") if os.path.exists(path)]


def _is_within(path: str, root: str) -> bool:
    return path == root or path.startswith(root.rstrip("/") + "/")


def _above_packages(directory: str) -> str:
    """A directory that has a module and does not exist is a package in a zip file."""
    while directory != "/" and (
        os.path.isfile(os.path.join(directory, "__init__.py")) or not os.path.exists(directory)
    ):
        directory = os.path.dirname(directory)
    return directory


class Scope:
    """
    All under the roots, or with None, everywhere. The standard library and installed packages are
    left out, unless a root lies among them.
    """

    def __init__(self, roots: tuple[str, ...] | None) -> None:
        self._roots = ("/",) if roots is None else roots
        self._named = roots or ()
        self._real_directories: dict[str, str] = {}
        self._checkouts: dict[str, str] = {}
        self._tops: dict[tuple[str, str], str] = {}
        self._own = os.path.dirname(os.path.realpath(__file__))
        library = os.path.dirname(os.path.realpath(getattr(os, "__file__", __file__)))
        self._foreign = [library, *map(os.path.realpath, sys.modules["shmprof"].__path__)]
        # Debian's library has a link to a sitecustomize.py there.
        self._foreign.append("/etc/python{}.{}".format(*sys.version_info))
        if os.path.basename(scripts := os.path.dirname(sys.executable or "")) == "bin":
            self._foreign.append(os.path.realpath(scripts))

    def path_of(self, filename: str) -> str | None:
        """The real path of a file that is measured. A link under a named root may lead anywhere."""
        directory, name = os.path.split(filename)
        place = os.path.join(self._real_directory(directory), name)
        path = os.path.realpath(place) if os.path.islink(place) else place
        if _is_within(path, self._own):
            return None
        is_linked = path != place and any(self._has(root, place) for root in self._named)
        return path if is_linked or any(self._has(root, path) for root in self._roots) else None

    def top_of(self, path: str) -> str:
        """The directory from which a measured file's path within its project counts."""
        directory = os.path.dirname(path)
        root = next((one for one in self._named if _is_within(path, one)), "")  # the outermost
        key = directory, directory if root == path else root
        if key not in self._tops:
            self._tops[key] = self._checkout_of(directory) or self._top_without_git(*key)
        return self._tops[key]

    def _checkout_of(self, directory: str) -> str:
        """An installed package is no part of the checkout in which its environment lies."""
        if directory not in self._checkouts:
            parent, name = os.path.split(directory)
            if os.path.exists(os.path.join(directory, ".git")):
                self._checkouts[directory] = directory
            else:
                is_last = not name or name in _INSTALLED
                self._checkouts[directory] = "" if is_last else self._checkout_of(parent)
        return self._checkouts[directory]

    def _top_without_git(self, directory: str, root: str) -> str:
        if root:
            return _above_packages(root)
        entries = (self._real_directory(one) for one in sys.path if isinstance(one, str))
        holding = (one for one in entries if _is_within(directory, one))
        return min(holding, key=len, default=directory)

    def _has(self, root: str, path: str) -> bool:
        return (
            _is_within(path, root)
            and _INSTALLED.isdisjoint(path[len(root) :].split("/"))
            and not any(_is_within(path, one) > _is_within(root, one) for one in self._foreign)
        )

    def _real_directory(self, directory: str) -> str:
        if not os.path.isabs(directory):
            return os.path.realpath(directory)
        if directory not in self._real_directories:
            self._real_directories[directory] = os.path.realpath(directory)
        return self._real_directories[directory]
