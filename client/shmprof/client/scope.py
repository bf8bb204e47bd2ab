"""Which source files are measured, and where each one's project starts."""

import os
import sys

from shmprof.client.roots import Roots

_INSTALLED = {"site-packages", "dist-packages"}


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
    All under the sources, or with None, everywhere. The standard library and installed packages
    are left out, unless a source lies among them.
    """

    def __init__(self, sources: tuple[str, ...] | None) -> None:
        self._is_everywhere = sources is None
        self.roots = Roots(sources or (), lambda path: self._has("/", path))
        self._real_directories: dict[tuple[str, int, int, int], str] = {}
        self._left_out: dict[str, tuple[str, ...]] = {}  # by root, each with a final slash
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
        place = f"{self._real_directory(directory).rstrip('/')}/{name}"
        path = os.path.realpath(place) if os.path.islink(place) else place
        if _is_within(path, self._own):
            return None
        if self._is_everywhere:
            return path if self._has("/", path) else None
        if not self._is_named(place, path):
            self.roots.look_again()
            return path if self._is_named(place, path) else None
        return path

    def _is_named(self, place: str, path: str) -> bool:
        return any(
            self._has(root, path) or (path != place and self._has(root, place))
            for root in self.roots.known.copy()
        )

    def top_of(self, path: str) -> str:
        """The directory from which a measured file's path within its project counts."""
        directory = os.path.dirname(path)
        holding = (one for one in self.roots.known.copy() if _is_within(path, one))
        root = min(holding, key=len, default="")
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
        if root not in self._left_out:
            within = (one for one in self._foreign if not _is_within(root, one))
            self._left_out[root] = tuple(one.rstrip("/") + "/" for one in within)
        return (
            _is_within(path, root)
            and _INSTALLED.isdisjoint(path[len(root) :].split("/"))
            and not f"{path}/".startswith(self._left_out[root])
        )

    def _real_directory(self, directory: str) -> str:
        """A link on the way may have moved, and a new release may have a deleted one's inode."""
        try:
            status = os.stat(directory)
        except (OSError, ValueError):
            return os.path.realpath(directory)
        key = directory, status.st_dev, status.st_ino, status.st_ctime_ns
        if key not in self._real_directories:
            self._real_directories[key] = os.path.realpath(directory)
        return self._real_directories[key]
