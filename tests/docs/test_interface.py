"""The lists in docs/interface.md, and the table of what is supported."""

import importlib
import re

from shmprof.cli.group import COMMANDS
from shmprof.protocol.losses import LossKind
from tests.support import compilers, gcc, python
from tests.support.commands import ROOT
from tests.toolchain.test_cc import LINKERS


def section(page, title):
    return re.search(rf"(?ms)^## {title}\n(.*?)(?=^## |\Z)", (ROOT / "docs" / page).read_text())[1]


def quoted(text):
    return re.findall(r"`([\w.]+)`", text)


def test_the_commands_are_listed_and_described():
    assert quoted(section("interface.md", "Commands").split("\n\n")[0]) == sorted(COMMANDS)
    table = (ROOT / "docs/commands.md").read_text().partition("## ")[0]
    assert set(COMMANDS) <= set(re.findall(r"`(\w+)", table))


def test_the_c_functions_are_those_of_the_header():
    header = (ROOT / "client/c/include/shmprof.h").read_text()
    assert quoted(section("interface.md", "C")) == sorted(
        re.findall(r"(?m)^SHMPROF_API \w+ (\w+)", header)
    )


def test_the_python_names_exist():
    rows = re.findall(r"(?m)^\| `shmprof.*", section("interface.md", "Python"))
    assert rows
    for name, *names in map(quoted, rows):
        module = importlib.import_module(name)
        assert all(hasattr(module, one) for one in names), name
        assert names == getattr(module, "__all__", names)


def test_every_loss_is_explained():
    rows = re.findall(r"(?m)^\| `(\w+)`", section("exactness.md", "Named losses"))
    assert sorted(rows) == sorted(LossKind)


def test_what_is_said_to_be_tested_is():
    rows = dict(re.findall(r"(?m)^\| (\w+) \| (.*) \|$", section("building.md", "What is tested")))
    tested = {
        "clang": [compilers.MAIN_VERSION, *compilers.OTHER_VERSIONS],
        "GCC": [gcc.MAIN_GCC, *gcc.OTHER_GCCS],
        "Python": python.VERSIONS,
        "Linkers": list(LINKERS),
    }
    for name, versions in tested.items():
        assert sorted(rows[name].split(", ")) == sorted(map(str, versions))
