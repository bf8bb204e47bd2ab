"""
What SHMPROF_PYTHON and SHMPROF_PYTHON_SOURCE say. The measured process imports this, so it must
import nothing that a bare interpreter has not loaded.
"""

import os

from shmprof.protocol.errors import ShmprofError

_WORDS = ("1", "lines", "branch", "counts")


def parse_words(text: str) -> set[str]:
    """The words of SHMPROF_PYTHON, of which there are none if it leaves measuring off."""
    words = {word.strip() for word in text.split(",")} - {""}
    if words == {"0"}:
        return set()
    if unknown := sorted(words.difference(_WORDS)):
        raise ShmprofError(
            f"SHMPROF_PYTHON has the unknown word {unknown[0]!r}, so nothing is measured",
            "Set it to lines, branch, counts or branch,counts, or to 0 for none.",
        )
    return words


def parse_sources(text: str) -> tuple[str, ...]:
    """A name beside a path that ends in it was expanded already, perhaps in another directory."""
    given = set(text.split(":")) - {""}
    expanded = given & {os.path.basename(one) for one in given if os.path.isabs(one)}
    others = {one for name in given - expanded for one in expand_source(name)}
    return tuple(sorted(expanded | others))


def is_package_name(text: str) -> bool:
    return all(map(str.isidentifier, text.split("."))) and not text.endswith(".py")


def expand_source(given: str) -> list[str]:
    """
    The absolute paths and the package name that a source stands for, wherever a process goes later.

    A path is kept with its links, which a deploy may move, and as where they lead now, where older
    processes stay. A directory that may belong to one release also stands for the package of its
    name, since a server can find the next release without passing any link that we know.
    """
    if is_package_name(given) and not os.path.exists(given):
        return [given]
    linked, real = with_links(given), os.path.realpath(given)
    name = os.path.basename(linked)
    is_followed = name.isidentifier() and (given == name or linked != real)
    return [linked, real, name] if is_followed else [linked, real]


def with_links(path: str) -> str:
    """An absolute path. Only $PWD knows the links by which the current directory was entered."""
    if not os.path.isabs(path):
        entered = os.environ.get("PWD", "")
        is_current = os.path.isabs(entered) and os.path.realpath(entered) == os.getcwd()
        path = os.path.join(entered if is_current else os.getcwd(), path)
    return path if ".." in path.split("/") else os.path.normpath(path)
