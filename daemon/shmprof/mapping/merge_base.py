"""The commit that a change starts from."""

import os
import shlex
from pathlib import Path

from shmprof.mapping.git import Git
from shmprof.protocol.errors import ShmprofError

_DEEPEN = (
    "Run `git fetch --unshallow`, or have the CI job clone all history (for GitHub's "
    "actions/checkout, `fetch-depth: 0`)."
)


def find_merge_base(git: Git, revision: str, own: str | None) -> str:
    """That of `revision` with the commit `own`, or else with what the work tree stands on."""
    if (head := git.commit(own or "HEAD")) is None:
        if own:
            raise ShmprofError(f"{own} is not a commit", "Give --revision a commit or a tag.")
        raise ShmprofError(
            f"the branch in {git.directory} has no commits, so there is nothing to compare with",
            "Make a first commit.",
        )
    cuts = _shallow_commits(git)
    if (other := git.commit(revision)) is None:
        raise _unknown(git, revision, bool(cuts))
    # During a merge, the work tree already has the changes of both sides.
    merging = None if own else git.commit("MERGE_HEAD")
    tips = [other, head, *filter(None, [merging])]
    base = git.run("merge-base", *tips, good=(0, 1)).strip().decode()
    if cuts and (not base or _may_hide_a_later(git, base, tips, cuts)):
        raise ShmprofError(
            f"this clone is shallow, and has too little history to tell where {own or 'HEAD'} "
            f"left {revision}",
            _DEEPEN,
        )
    if not base:
        raise ShmprofError(
            f"{revision} and {own or 'HEAD'} have no commit in common",
            "Name the branch that this one started from.",
        )
    return base


def _shallow_commits(git: Git) -> set[str]:
    """Those whose parents a shallow clone lacks."""
    path = Path(git.directory, git.line("rev-parse", "--git-path", "shallow"))
    return set(path.read_text().split()) if os.path.exists(path) else set()


def _may_hide_a_later(git: Git, base: str, tips: list[str], cuts: set[str]) -> bool:
    """Whether the history since `base` is cut where a later common commit could lie behind."""
    if base in tips[:2]:
        return False
    since = int(git.line("rev-list", "--timestamp", "--max-count=1", base, "--").split()[0])
    rows = map(str.split, git.line("rev-list", "--timestamp", *tips, f"^{base}", "--").split("\n"))
    return any(row[1] in cuts and int(row[0]) >= since for row in rows if row)


def _unknown(git: Git, revision: str, is_shallow: bool) -> ShmprofError:
    cause = f"git finds no commit {revision!r} in {git.directory}"
    if ".." in revision:
        return ShmprofError(cause, "Name one commit, and not a range. Its merge base is used.")
    remotes = git.line("remote").split()
    for remote in remotes:
        if git.commit(f"{remote}/{revision}"):
            return ShmprofError(cause, f"Did you mean {remote}/{revision}?")
    remote, _, branch = revision.partition("/")
    if remote in remotes and branch and {*"~^@:"}.isdisjoint(branch):
        refspec = shlex.quote(f"{branch}:refs/remotes/{revision}")
        fetch = f"git fetch {'--unshallow ' * is_shallow}{remote} {refspec}"
        return ShmprofError(cause, f"Check its name, or fetch it: `{fetch}`.")
    if is_shallow:
        return ShmprofError(f"{cause}, which is a shallow clone", f"Check its name. {_DEEPEN}")
    return ShmprofError(cause, "Check its name, or fetch it. `git branch --all` lists branches.")
