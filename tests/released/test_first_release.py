"""What the first release links, stores and offers, used with this tree."""

import json
import sys

import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG
from tests.support.fleet import pulled, push
from tests.support.processes import calls_in
from tests.support.release import old_environment, old_shmprof

pytestmark = pytest.mark.wide

LIST_OPTIONS = """
import click
from shmprof.cli.group import cli
def walk(command, path):
    for one in command.params:
        names = one.opts if isinstance(one, click.Option) else ["ARGUMENT"]
        for name in names:
            for choice in getattr(one.type, "choices", [""]):
                print(path, name, getattr(one, "is_flag", False), choice)
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            walk(command.get_command(None, name), f"{path} {name}")
walk(cli, "shmprof")
"""


def test_every_command_and_option_is_still_there():
    old, new = (
        set(run(sys.executable, "-c", LIST_OPTIONS, env=env).stdout.splitlines())
        for env in (old_environment(), {})
    )
    assert (old - new, "shmprof cc --threads True " in new - old) == (set(), True)


def test_run_counts_its_programs_and_gives_a_general_hint_when_they_fail():
    old_shmprof("cc", "--coverage", CLANG, "-w", PROGRAMS / "driver.c", "-o", "old")
    assert shmprof("run", "--", "./old", "work 3").stderr == ""
    assert calls_in(load("shmprof.snapshot"))["handler"] == 3
    said = shmprof("run", "--", "env", "SHMPROF_SOCKET=missing", "./old", "work 3").stderr
    assert "nothing attached: no program that was built with `shmprof cc`" in said


def fields_of(value, path=""):
    if isinstance(value, dict):
        return {one for key, item in value.items() for one in fields_of(item, f"{path}.{key}")}
    if isinstance(value, list):
        items = {one for item in value for one in fields_of(item, f"{path}[]")}
        return {f"{path}: list", *items}
    return {f"{path}: {type(value).__name__}"}


def fields_gone(old, new):
    """
    An empty list says nothing about its items. Only `notes` may have become empty, since releases
    differ in what they remark on. Any other list holds data that both were given.
    """
    notes = {one.removesuffix(": list") + "[]" for one in new if one.endswith(".notes: list")}
    empty = tuple(path for path in notes if not any(one.startswith(path) for one in new))
    return {one for one in old - new if not one.startswith(empty)}


@pytest.mark.parametrize(
    ("new", "gone"),
    [
        ({"notes": [], "rows": [{"a": 2, "b": 3}]}, set()),
        ({"notes": [{"text": "x"}], "rows": [{"a": 1}]}, {".notes[]: str"}),
        ({"rows": [{"a": 1}]}, {".notes: list", ".notes[]: str"}),
        ({"notes": [], "rows": [{"a": "1"}]}, {".rows[].a: int"}),
        ({"notes": [], "rows": []}, {".rows[].a: int"}),
    ],
)
def test_the_comparison_of_fields_excuses_only_empty_notes(new, gone):
    assert fields_gone(fields_of({"notes": ["x"], "rows": [{"a": 1}]}), fields_of(new)) == gone


LISTINGS = ["ps", "show", "report --by function", "report --never-run", "window list"]
LISTINGS += ["cursor list", "doctor", "size ./clang"]


def test_its_programs_state_snapshot_and_store_all_work_and_its_json_fields_stay(
    start_daemon, start
):
    for name, compiler in (("clang", CLANG), ("gcc", "gcc")):
        old_shmprof("cc", "--coverage", compiler, "-w", PROGRAMS / "driver.c", "-o", name)
    old = start_daemon(backing="file", env=old_environment())
    old_shmprof("window", "run", "stopped", "--", "./gcc", "work 3", env=old.env)
    running = start("./clang", env=old.env).do("work 5")
    old_shmprof("push", "--to", "store", "--host", "sample", env=old.env)
    old_shmprof("snapshot", "-o", "old.snapshot", env=old.env)

    def listed(command):
        results = {one: command(*one.split(), "--json", env=old.env).stdout for one in LISTINGS}
        return fields_of({one: json.loads(text) for one, text in results.items()})

    old_fields = listed(old_shmprof)
    old.stop()

    new = start_daemon(backing="file")
    assert fields_gone(old_fields, listed(shmprof)) == set()
    functions = json.loads(shmprof("report", "--by", "function", "--json", env=new.env).stdout)
    ran = [one for one in functions["functions"] if one["calls"] and one["name"] != "main"]
    assert {one["last_run_is_bound"] for one in ran} == {True}
    running.do("work 10", "children 2 work 100")
    run("./gcc", "work 1000", env=new.env)
    assert (new.calls()["handler"], new.snapshot().losses) == (1218, ())
    assert new.calls(window="stopped")["handler"] == 3
    assert calls_in(load("old.snapshot"))["handler"] == calls_in(pulled())["handler"] == 8
    push(new, host="sample")
    assert calls_in(pulled())["handler"] == 1218
