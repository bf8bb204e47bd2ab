"""The sample cargo workspace."""

import shutil

from tests.support.commands import PROGRAMS


def copy_workspace(directory):
    shutil.copytree(PROGRAMS / "workspace_dependency", directory / "workspace_dependency")
    return shutil.copytree(PROGRAMS / "workspace", directory / "workspace")
