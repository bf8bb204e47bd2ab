"""
Finds a project's settings for coverage.py, and has coverage.py read them.

coverage.py is slow to import, so that waits until some file may hold such settings.
"""

import contextlib
import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shmprof.protocol.errors import ShmprofError
from shmprof.system.texts import git_top, read_text

if TYPE_CHECKING:
    from coverage.config import CoverageConfig

_NAMED = "COVERAGE_RCFILE"
_OWN_FILES = (".coveragerc", ".coveragerc.toml")
_SHARED_FILES = ("setup.cfg", "tox.ini", "pyproject.toml")

WITHOUT = f"{_NAMED}={os.devnull}"


@dataclass(frozen=True)
class Project:
    """Relative paths in the settings count from `directory`. `warnings` are coverage.py's."""

    directory: str
    file: str
    config: "CoverageConfig"
    warnings: list[str]

    @classmethod
    def find(cls, root: str | None = None) -> "Project | None":
        """In the checkout `root`, or else from the current directory up to the top of its own."""
        directories = [os.path.realpath(root)] if root else []
        with contextlib.suppress(FileNotFoundError):  # the current directory may be deleted
            directories += upwards(os.getcwd())
        if not (named := os.environ.get(_NAMED)):
            return cls.first_in(directories)
        if named == os.devnull or not directories:
            return None
        if project := _read(directories[0], os.path.abspath(named), is_own=True):
            return project
        raise ShmprofError(f"cannot read {named}, which {_NAMED} names", "Correct or unset it.")

    @classmethod
    def first_in(cls, directories: Iterable[str]) -> "Project | None":
        for directory in directories:
            for name in (*_OWN_FILES, *_SHARED_FILES):
                text = read_text(path := os.path.join(directory, name))
                if name in _OWN_FILES:
                    if text is None and os.path.lexists(path):
                        raise _invalid(path, "it is no readable file")
                elif text and b"coverage" not in text:
                    continue
                if text is not None and (project := _read(directory, path, name in _OWN_FILES)):
                    return project
        return None

    def sources(self) -> tuple[list[str], list[str]]:
        """The directories to measure, and the names of the packages, as coverage.py tells them."""
        config = self.config
        directories, packages = list(config.source_dirs), list(config.source_pkgs)
        for entry in config.source or ():
            is_glob = glob.escape(entry) != entry
            found = glob.glob(entry, root_dir=self.directory, recursive=True) if is_glob else ()
            for name in sorted(found) or [entry]:
                (directories if os.path.isdir(self.path_of(name)) else packages).append(name)
        return list(map(self.path_of, directories)), packages

    def path_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.directory, name))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """coverage.py checks some settings only when it uses them."""
        from coverage.exceptions import CoverageException

        try:
            yield
        except CoverageException as error:
            raise _invalid(self.file, error) from error


def upwards(directory: str) -> Iterator[str]:
    """From a directory up to the top of its checkout, if it is in one."""
    top = git_top(directory) or directory
    yield directory
    while directory != top:
        yield (directory := os.path.dirname(directory))


def _read(directory: str, path: str, is_own: bool) -> Project | None:
    """`coverage.Coverage` looks only in the current directory, which other threads depend on."""
    from coverage.config import CoverageConfig
    from coverage.exceptions import CoverageException

    config, warnings = CoverageConfig(), list[str]()
    try:
        if not config.from_file(path, warnings.append, our_file=is_own):
            return None
        config.post_process()
    except (CoverageException, OSError, ValueError, TypeError, RecursionError) as error:
        raise _invalid(path, error) from error
    return Project(directory, path, config, warnings)


def _invalid(path: str, reason: object) -> ShmprofError:
    detail = " ".join(str(reason).removeprefix(f"Couldn't read config file {path}: ").split())
    if isinstance(reason, UnicodeError):
        detail = "it is not in UTF-8"
    return ShmprofError(
        f"coverage.py's configuration in {path} is not valid: {detail.rstrip('.')}",
        f"Correct it, or set {WITHOUT} to do without it.",
    )
