"""Finding the files of a build that has no map: where it ran, or among those the user names."""

import functools
import os
from collections.abc import Iterator, Sequence

from shmprof.elf.binary import Binary, inspect_binary
from shmprof.profile.series import Series
from shmprof.protocol.errors import ShmprofError


class Finder:
    """Knows what the user gave as --binary. It looks at each of those once, when it is asked to."""

    def __init__(self, given: Sequence[str] = ()) -> None:
        self.given = given

    @functools.cached_property
    def files(self) -> dict[str, list[str]]:
        """For each path that was given, the files at or under it."""
        return {
            path: sorted(
                os.path.join(top, name) for top, _, names in os.walk(path) for name in names
            )
            if os.path.isdir(path)
            else [path]
            for path in self.given
        }

    @functools.cached_property
    def binaries(self) -> dict[str, list[Binary]]:
        """For each path that was given, the binaries at or under it."""
        return {
            path: list(filter(None, map(inspect_binary, files)))
            for path, files in self.files.items()
        }

    def all_binaries(self) -> Iterator[Binary]:
        return (binary for found in self.binaries.values() for binary in found)

    def candidates(self, series: Series) -> Iterator[Binary]:
        """Those that may be the series' binary. The caller tells by the build id or the content."""
        yield from self.all_binaries()
        yield from filter(None, (inspect_binary(os.fsdecode(one)) for one in series.paths[::-1]))


def binary_not_found(series: Series) -> ShmprofError:
    remedy = "Name the binary that ran with --binary"
    path = os.fsdecode(series.paths[-1]) if series.paths else ""
    if not path:
        problem = f"{series.source.name} does not say where its binary is"
    elif os.path.exists(path):
        problem = f"{path} has been rebuilt since it ran"
        remedy += f", or drop its counts with `shmprof forget --build {series.layout.build[:12]}`"
    else:
        problem = f"{path} has been moved since it ran, or is its path in a sandbox"
    return ShmprofError(f"{problem} (build id {series.layout.build_id or 'none'})", f"{remedy}.")
