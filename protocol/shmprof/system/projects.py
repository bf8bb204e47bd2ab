"""A source file's path within its project, which is the same wherever the project is built."""

import functools
import os
from collections.abc import Sequence

from shmprof.system.texts import git_top, is_dependency, is_within


def project_names(paths: Sequence[str]) -> list[str]:
    """
    Each path from the top of its git checkout, or else from the directory that all the paths
    outside git have in common. A checkout inside another, such as a submodule, is part of that one.
    A dependency has no name.
    """
    top_of = functools.cache(git_top)
    own = {path: os.path.dirname(path) for path in paths if not is_dependency(path)}
    tops = {path: top_of(parent) if os.path.isabs(path) else None for path, parent in own.items()}
    known = sorted(filter(None, set(tops.values())), key=len)
    outside = [own[path] for path, top in tops.items() if not top and os.path.isabs(path)]
    common = os.path.commonpath(outside) if outside else "/"

    def name_of(path: str) -> str:
        if path not in own:
            return ""
        if not os.path.isabs(path):
            return path.rpartition("../")[2]
        return os.path.relpath(path, next((one for one in known if is_within(path, one)), common))

    return [name_of(path) for path in paths]
