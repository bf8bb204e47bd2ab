"""
The lines that a change adds or alters, as `git diff` finds them by default.

Git compares copies of the texts under plain names, so that no attribute, filter or odd name has a
say. The copies all have one kind of line end, and their lines are numbered as a compiler's are.
"""

import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from shmprof.mapping.changes import Changes
from shmprof.mapping.git import PLAIN_DIFF, Git
from shmprof.protocol.errors import ShmprofError

_OPTIONS = (
    *(
        "--no-index",
        "--text",
        "--no-renames",
        "--no-relative",
        "--src-prefix=a/",
        "--dst-prefix=b/",
    ),
    *("--unified=0", "--inter-hunk-context=0", "--diff-algorithm=myers", "--indent-heuristic"),
)
_HEADS = re.compile(rb"(?m)^(?:diff --git \S+ b/new/(\d+)$|@@ \S+ \+(\d+)(?:,(\d+))? @@)")


class Edit(NamedTuple):
    """
    A file that is there after a change. A new one has no `old_path`. `lines` are the changed ones
    in `text`, which is None if it was not wanted or cannot be read.
    """

    path: str
    old_path: str | None
    is_untracked: bool
    text: bytes | None = None
    lines: Sequence[int] = ()


def read_edits(changes: Changes, is_wanted: Callable[[str], bool]) -> list[Edit]:
    """Only the paths that are wanted are read. A symbolic link has no lines, and is left out."""
    files = {one.new: one for one in changes.files if one.new and one.new not in changes.links}
    new = changes.read_new(name for name in files if is_wanted(changes.path_of(name)))
    texts = {name: text for name, text in new.items() if text is not None}
    old = changes.read_old(filter(None, (files[name].old for name in texts)))
    if lacking := [name for name, text in old.items() if text is None]:
        raise ShmprofError(
            f"git lacks the earlier text of {lacking[0]}, or it is too large",
            f"In a partial clone, `git diff {changes.base[:12]}` fetches it. Or use --exclude.",
        )
    pairs = [(old.get(files[name].old or "") or b"", text) for name, text in texts.items()]
    lines = dict(zip(texts, changed_lines(pairs), strict=True))
    return [
        Edit(
            changes.path_of(name),
            one.old and changes.path_of(one.old),
            one.is_untracked,
            texts.get(name),
            lines.get(name, ()),
        )
        for name, one in files.items()
    ]


def changed_lines(pairs: Sequence[tuple[bytes, bytes]]) -> list[list[int]]:
    """For each old and new text, the lines of the new one that are not from the old."""
    found: list[list[int]] = [[] for _ in pairs]
    with tempfile.TemporaryDirectory(prefix="shmprof-") as scratch:
        for at, side in enumerate(("old", "new")):
            Path(scratch, side).mkdir()
            for number, pair in enumerate(pairs):
                Path(scratch, side, str(number)).write_bytes(with_plain_ends(pair[at]))
        patch = Git(scratch).run("diff", *PLAIN_DIFF, *_OPTIONS, "old", "new", good=(0, 1))
    lines: list[int] = []
    for file, first, count in _HEADS.findall(patch):
        if file:
            lines = found[int(file)]
        else:
            lines += range(int(first), int(first) + int(count or 1))
    return found


def with_plain_ends(text: bytes) -> bytes:
    return b"\n".join([*text.splitlines(), b""])
