"""The source tree has no circles. import-linter holds the layers above that."""

import graphlib
import re
import tomllib

import grimp

from tests.support.commands import ROOT


def test_no_c_files_include_each_other_in_a_circle():
    """A source file and its header count as one."""
    top, needs = ROOT / "client/c", {}
    for path in top.rglob("*.[ch]"):
        names = re.findall(r'#include "(.*)\.h"', path.read_text())
        found = (one.resolve() for name in names for one in (top / name, path.parent / name))
        headers = {one for one in found if one.with_suffix(".h").exists()}
        needs.setdefault(path.with_suffix(""), set()).update(headers - {path.with_suffix("")})
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > 30


def test_no_python_modules_import_each_other_in_a_circle():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    graph = grimp.build_graph(*settings["root_packages"], cache_dir=None)
    # grimp takes an import of the extension module for one of its package.
    needs = {
        one: graph.find_modules_directly_imported_by(one) - {"shmprof.client"}
        for one in graph.modules
    }
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > 200
