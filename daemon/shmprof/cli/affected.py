"""`shmprof affected`"""

import json
import sys

import click

from shmprof.cli.main import say
from shmprof.cli.options import (
    binary_option,
    build_option,
    json_option,
    label_option,
    name_option,
    path_map_option,
    root_option,
    socket_option,
)
from shmprof.cli.reading import read_snapshot
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.source import Labels, Selector
from shmprof.protocol.text import printable

_MOST_NOTES = 10
_RULES = """
A change to a function's body selects the windows in which any part of it ran. If a server also ran
it before or between the windows, or in the first test after its start, it selects all windows of
that server. If it ran during an import or in a fixture that tests share, it selects all those
tests. It selects all windows of a build that has single-byte counters, or that GCC optimised
without -fno-early-inlining.

Comments, spacing and the order of functions select nothing. Nor does a new function whose name is
not in use, if it is static in C, private in Rust, or at the top of a Python module.

Any other change in a Python, C or C++ file, such as to a global, an import, a macro or a signature,
selects the windows of every program that has the file. In a header or in Rust, it selects all
windows. In a test_*.py or *_test.py that no other file names, it selects that file's tests and
those that ran its code.

A changed file that is not measured selects all windows, unless --exclude names it. So does a file
that is new, gone or renamed, except such a file of tests.

Any change also selects the windows that cannot tell: those with a loss, with no counts or with a
build that has no map, those whose command failed, and tests that started a process without
shmprof's variables.

--json has `affected`, `unaffected` and `notes`.
"""


@click.command("affected", epilog=_RULES)
@socket_option
@name_option("Only processes with this name.")
@label_option("Only processes with this label. May be repeated.")
@build_option
@click.option("--exclude", multiple=True, metavar="GLOB", help="Changed files that affect no test.")
@root_option
@path_map_option
@binary_option
@json_option
@click.argument("revision", metavar="REV")
@click.argument("files", nargs=-1, metavar="[FILE]...")
def command(
    socket: str | None,
    name: str | None,
    labels: Labels,
    build: str | None,
    exclude: tuple[str, ...],
    root: str | None,
    path_map: list[tuple[str, str]],
    binaries: tuple[str, ...],
    as_json: bool,
    revision: str,
    files: tuple[str, ...],
) -> None:
    """Print the windows to run again, one name a line.

    Those are the ones that ran a function that has changed since the merge base with REV. A change
    outside any function selects all that it could reach, and a note says why. The windows may be
    from any commit, but older ones select more. A test with no stopped window is never printed, so
    run such tests too.

    \b
    Example:
      shmprof affected origin/main --exclude '*.md' tests.snapshot
    """
    selector = Selector(name, labels, build=build)
    snapshot = read_snapshot(socket, selector, files, "shmprof.analysis.affected", windows=True)
    from shmprof.analysis.affected import find_affected
    from shmprof.mapping.changes import Changes
    from shmprof.mapping.checkout import Checkout
    from shmprof.mapping.finder import Finder
    from shmprof.mapping.rules import PathRules

    changes = Changes(Checkout.find(root, None), revision)
    rules = PathRules(exclude=exclude, path_map=path_map, root=root)
    found = find_affected(snapshot, changes, rules, Finder(binaries))
    notes = found.notes[:_MOST_NOTES]
    notes += [f"and {more} more reasons"] if (more := len(found.notes) - len(notes)) else []
    if as_json:
        fields = {"affected": found.names, "unaffected": found.unaffected, "notes": notes}
        click.echo(json.dumps(fields, indent=2))
        return
    if any(len(one.splitlines()) > 1 or one.endswith("\n") for one in found.names):
        raise ShmprofError("the name of an affected window has a line break", "Use --json.")
    for note in notes:
        say("note", note)
    names = map(printable, found.names) if sys.stdout.isatty() else found.names
    sys.stdout.buffer.write("".join(f"{one}\n" for one in names).encode())
