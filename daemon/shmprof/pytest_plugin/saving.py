"""Saving a run's windows in a file."""

import os
from collections.abc import Set

from shmprof.system.output import write_output


def save_windows(data: bytes, path: str, skipped: Set[str]) -> None:
    """The tests that were `skipped` keep the windows that the file has, but not their counts."""
    if not skipped or not os.path.exists(path):
        write_output(path, data)
        return
    from dataclasses import replace

    from shmprof.profile.snapshot import merge  # which imports numpy
    from shmprof.profile.snapshot_file import decode_snapshot, load, save

    old = load(path)
    runs = {one.window.run for one in old.windows if one.window.name in skipped}
    kept = tuple(
        one
        for one in old.windows
        if one.window.name in skipped or (one.window.serves is not None and one.window.run in runs)
    )
    earlier = replace(old, series=(), losses=(), hosts={}, windows=kept)
    save(merge([earlier, decode_snapshot(data)]), path)
