"""Which files have changed since a revision, in real repositories."""

import os
from pathlib import Path

import pytest

from shmprof.mapping.changes import Change, Changes
from shmprof.mapping.checkout import Checkout
from shmprof.protocol.errors import ShmprofError
from tests.support.projects import commit, git

ODD = ['a "b"\tc\n.c', "-dash.c", "é*.c", os.fsdecode(b"\xff.c"), ":(top)x.c"]
SETTINGS = """\
[core]
autocrlf = true
quotepath = true
splitIndex = true
[color]
ui = always
[diff]
renames = copies
renameLimit = 1
noprefix = true
relative = true
external = false
orderFile = missing
ignoreSubmodules = all
autoRefreshIndex = false
[diff "own"]
textconv = false
"""


def text_of(word):
    return "".join(f"int {word}_{number};\n" for number in range(20))


def changes_in(root, since, revision=None):
    return Changes(Checkout.find(str(root), revision), since)


def refusal(*arguments):
    with pytest.raises(ShmprofError) as caught:
        changes_in(*arguments)
    return str(caught.value)


@pytest.fixture
def top(tmp_path):
    """A branch that left `v1`, while `trunk` went on."""
    top = tmp_path / "top"
    words = ["kept", "edited", "moved", "dragged", "gone", "hidden", "staged"]
    files = {f"src/{word}.c": text_of(word) for word in words}
    commit(top, files | {".gitignore": "ignored\n", "outer.h": "1\n"}, "v1")
    commit(top, {"src/kept.c": "theirs\n"}, "trunk")
    git("checkout", "-qb", "work", "v1", cwd=top)
    moved = {"src/moved.c": None, "src/there.c": text_of("moved") + "int more;\n"}
    commit(top, moved | {"src/gone.c": None, "outer.h": "2\n"}, "v2")
    return top


@pytest.mark.parametrize("settings", ["", SETTINGS], ids=["plain", "settings"])
def test_every_kind_of_change_is_found_whatever_the_settings(top, settings):
    src = top / "src"
    git("update-index", "--assume-unchanged", "src/hidden.c", "src/kept.c", cwd=top)
    for name in ["edited.c", "hidden.c", "staged.c", "ignored", *ODD]:
        (src / name).write_text("new\n")
    git("add", "src/staged.c", cwd=top)
    (src / "dragged.c").rename(src / "dropped.c")
    os.utime(top / ".gitignore", (1, 1))
    if settings:
        (src / "kept.c").write_text(text_of("kept"), newline="\r\n")
    with open(top / ".git/config", "a") as config:
        config.write(settings)
    (top / ".git/info/attributes").write_text("*.c diff=own\n")
    before = {path: path.read_bytes() for path in (top / ".git").rglob("*") if path.is_file()}

    changes = changes_in(src, "trunk")
    assert set(changes.files) == {
        *(Change(name, name) for name in ["edited.c", "hidden.c", "staged.c", "../outer.h"]),
        *(Change(None, name, True) for name in ODD),
        Change("moved.c", "there.c"),
        Change("dragged.c", "dropped.c", True),
        Change("gone.c", None),
    }
    assert changes.read_old(["moved.c", "../outer.h"]) == {
        "moved.c": text_of("moved").encode(),
        "../outer.h": b"1\n",
    }
    assert changes.read_new(ODD) == dict.fromkeys(ODD, b"new\n")
    assert before == {p: p.read_bytes() for p in (top / ".git").rglob("*") if p.is_file()}
    assert changes.base == git("rev-parse", "v1", cwd=top)


def test_a_revision_stands_in_for_the_work_tree(top):
    (top / "outer.h").write_text("3\n")
    (top / "new.c").write_text("new\n")
    changes = changes_in(top, "trunk", "v2")
    assert [one.new for one in changes.files] == ["outer.h", None, "src/there.c"]
    assert changes.read_new(["outer.h"]) == {"outer.h": b"2\n"}


def test_an_unfinished_merge_does_not_bring_in_the_other_side(top):
    git("merge", "--no-commit", "trunk", cwd=top)
    assert [one.new for one in changes_in(top, "trunk").files] == ["outer.h", None, "src/there.c"]


def test_submodules_are_compared_or_named(top, tmp_path):
    commit(tmp_path / "lib", {"lib.c": "1\n"}, "v1")
    git("-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "lib", cwd=top)
    commit(top, {}, "added")
    assert Change(None, "lib/lib.c") in changes_in(top, "v2").files
    commit(top / "lib", {"lib.c": "2\n"}, "v2")
    commit(top, {}, "raised")
    (top / "lib/new.c").write_text("new\n")
    commit(top / "stray", {"stray.c": "1\n"}, "v1")
    changes = changes_in(top, "added")
    assert changes.files == [Change("lib/lib.c", "lib/lib.c"), Change(None, "lib/new.c", True)]
    assert (changes.read_old(["lib/lib.c"]), changes.unread) == ({"lib/lib.c": b"1\n"}, ["stray"])
    assert changes_in(top, "added", "raised").read_new(["lib/lib.c"]) == {"lib/lib.c": b"2\n"}
    git("clone", "-q", top, tmp_path / "clone", cwd=top)
    changes = changes_in(tmp_path / "clone", "added")
    assert (changes.files, changes.unread) == ([], ["lib"])


def test_a_shallow_clone_gets_a_remedy_that_works(top, tmp_path):
    git("branch", "main", "trunk", cwd=top)
    clone = tmp_path / "clone"
    git("clone", "-q", "--depth=1", top.as_uri(), clone, cwd=top)
    remedy = refusal(clone, "origin/main").split("`")[1].split()
    git("fetch", "-q", "--depth=1", *remedy[-2:], cwd=clone)
    assert "git fetch --unshallow" in refusal(clone, "origin/main")
    assert "Did you mean origin/main?" in refusal(clone, "main")
    git(*remedy[1:], cwd=clone)
    assert changes_in(clone, "origin/main").base == git("rev-parse", "v1", cwd=top)


def test_a_shallow_clone_that_hides_the_latest_common_commit_is_refused(top, tmp_path):
    """The branch left at `fork`, which is out of reach, and a short side branch reaches `v2`."""
    commit(top, {"fork": ""}, "fork")
    git("branch", "main", cwd=top)
    for name in "abcd":
        commit(top, {name: name}, name)
    git("checkout", "-qb", "side", "v2", cwd=top)
    commit(top, {"side": "side"}, "tip")
    git("checkout", "-q", "work", cwd=top)
    git("merge", "--no-edit", "side", cwd=top)
    clone = tmp_path / "clone"
    git("clone", "-q", "--depth=3", "--no-tags", top.as_uri(), clone, cwd=top)
    git("fetch", "-q", "origin", "main:main", cwd=clone)
    assert git("merge-base", "main", "HEAD", cwd=clone) == git("rev-parse", "v2", cwd=top)
    assert "shallow" in refusal(clone, "main")


def test_what_cannot_be_compared_is_refused_with_the_remedy(top, tmp_path, monkeypatch):
    assert "no commit 'nope'" in refusal(top, "nope")
    assert "no commit '--all'" in refusal(top, "--all")
    assert "not a range" in refusal(top, "v1...v2")
    Path(top, "ignored").mkdir()
    Path(top, "ignored/a.c").touch()
    assert "ignores all" in refusal(top / "ignored", "v1")
    git("checkout", "-q", "--orphan", "alone", cwd=top)
    assert "no commits" in refusal(top, "v1")
    commit(top, {}, "first")
    assert "no commit in common" in refusal(top, "v1")
    assert "--root" in refusal(tmp_path, "v1")
    with pytest.raises(ShmprofError, match="need a git checkout"):
        Changes(None, "v1")
    monkeypatch.setenv("PATH", "")
    assert "Install it" in refusal(top, "v1")
