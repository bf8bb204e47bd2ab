"""The lists in docs/interface.md, and the table of what is supported."""

import importlib
import re

import pytest

from shmprof.cli.group import COMMANDS
from shmprof.protocol.losses import LossKind
from shmprof.protocol.toolchains import TOOLCHAINS
from tests.support.commands import ROOT, run
from tests.support.release import FIRST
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


def python_names(page):
    rows = map(quoted, re.findall(r"(?m)^\| `shmprof.*", page))
    return {module: names for module, *names in rows}


def test_the_python_names_are_those_that_the_modules_offer():
    listed = python_names(section("interface.md", "Python"))
    assert listed
    for name, names in listed.items():
        module = importlib.import_module(name)
        assert (module.__all__, [one for one in names if hasattr(module, one)]) == (names, names)


@pytest.mark.wide
def test_every_name_of_the_first_release_is_still_listed():
    released = run("git", "-C", ROOT, "show", f"{FIRST}:docs/interface.md").stdout
    now = (ROOT / "docs/interface.md").read_text()
    assert set(quoted(released)) <= set(quoted(now))
    for module, names in python_names(released).items():
        assert set(names) <= set(python_names(now)[module])


def test_every_loss_is_explained():
    rows = re.findall(r"(?m)^\| `(\w+)`", section("exactness.md", "Named losses"))
    assert sorted(rows) == sorted(LossKind)


def test_what_is_said_to_be_tested_is():
    text = section("building.md", "What is tested")
    rows = [f"| {one.name} | {one.span} | {', '.join(one.tested)} |" for one in TOOLCHAINS]
    assert re.findall(r"(?m)^\| \w+ \| \d.*$", text) == rows
    (linkers,) = re.findall(r"(?m)^\| Linkers \| (.*) \|$", text)
    assert sorted(linkers.split(", ")) == sorted(LINKERS)
