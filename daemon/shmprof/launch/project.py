"""What a project's settings for coverage.py say to measure, where no flag has said it."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from shmprof.languages.python.project import Project
from shmprof.launch.python import PythonOptions
from shmprof.mapping.remarks import Caution, some_of
from shmprof.protocol.errors import ShmprofError


class Measured(NamedTuple):
    """With no `sources`, all that is not installed. `note` says what the settings have changed."""

    sources: Sequence[str]
    branch: bool
    note: str = ""


def what_to_measure(
    sources: Sequence[str], branch: bool | None, find: Callable[[], Project | None] = Project.find
) -> Measured:
    """Bad settings must not keep a program from starting, and a report will refuse them later."""
    given = Measured(sources, bool(branch))
    try:
        project = None if sources and branch is not None else find()
    except ShmprofError as error:
        return given._replace(note=Caution(f"{error.cause}. This goes on without it"))
    if project is None:
        return given
    directories, packages = ([], []) if sources else project.sources()
    # A list that several environments share can name what this one lacks.
    directories = list(filter(os.path.isdir, directories))
    packages = [name for name in packages if all(map(str.isidentifier, name.split(".")))]
    adds_branch = branch is None and project.config.branch
    names = [*(os.path.relpath(one, project.directory) for one in directories), *packages]
    taken = [f"the source {some_of(names)}"] * bool(names) + ["branches"] * adds_branch
    note = f"coverage.py's settings in {project.file} choose {', and '.join(taken)}" * bool(taken)
    return Measured(sources or [*directories, *packages], bool(branch) or adds_branch, note)


def options_for_run(
    sources: Sequence[str], branch: bool | None, counts: bool
) -> tuple[PythonOptions, str]:
    """With a note, as `Measured` has."""
    measured = what_to_measure(sources, branch)
    packages = [one for one in measured.sources if not (sources or os.path.isabs(one))]
    # Relative paths keep the links by which the current directory was entered.
    paths = sources or [os.path.relpath(one) for one in measured.sources if one not in packages]
    return PythonOptions(paths, measured.branch, counts, packages), measured.note
