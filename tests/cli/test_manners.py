"""What holds for every command: help, completion, progress, and users' text."""

import json
import os
import re
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest

from shmprof.cli.group import cli
from tests.support.commands import SHMPROF, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.python import write
from tests.support.terminal import Terminal


def commands(group=cli, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield (*path, name), command
        yield from commands(command, (*path, name)) if isinstance(command, click.Group) else ()


def test_every_command_has_an_example_whose_options_exist():
    known = dict(commands())
    for path, command in known.items():
        examples = re.findall(r"shmprof ([^\n()]*)", command.help.partition("Example")[2])
        assert examples, path
        for words in (example.partition(" -- ")[0].split() for example in examples):
            used = known.get(tuple(words[:2])) or known[tuple(words[:1])]
            names = {name for parameter in used.params for name in parameter.opts}
            if words[0] not in ("cc", "cargo", "go"):
                assert {word for word in words if re.match("--?[a-z]", word)} <= names, words


def test_bash_completes_commands_options_and_windows(daemon, here):
    shmprof("window", "start", "checkout-flow", env=daemon.env)
    Path("rc").write_text('eval "$(shmprof completion bash)"\nPS1="ready> "\n')
    with Terminal(here, "bash", "--rcfile", "rc", env=daemon.env) as terminal:
        terminal.wait_for("ready>")
        for typed, completed in [
            ("shmprof rep", "report"),
            ("--win", "--window"),
            ("ch", "checkout-flow"),
        ]:
            terminal("send-keys", "-l", "--", f"{typed}\t")
            terminal.wait_for(completed)


def test_long_work_has_a_progress_bar_on_a_terminal_alone(build, here):
    shmprof("run", "-o", "first", "--", build.sample())
    os.mkfifo("slow")
    with Terminal(here, SHMPROF, "merge", "-o", "out", "first", "slow") as terminal:
        assert "Reading files" in terminal.wait_for("50%")
        Path("slow").write_bytes(Path("first").read_bytes())
        assert "Reading files" not in terminal.wait_for("ended with 0")


ODD = "<b>&\"'[bold]\x1b[2J\x07\u202e%s{x}"


@pytest.mark.parametrize(
    "language", ["clang", pytest.param("gcc", marks=pytest.mark.wide), "python"]
)
def test_names_labels_and_paths_stay_text_in_every_view_and_format(daemon, start, language):
    env = daemon.env | {"SHMPROF_NAME": ODD, "SHMPROF_LABELS": f"{ODD}={ODD}"}
    shmprof("window", "start", ODD, env=daemon.env)
    if language == "python":
        source = write(f"{ODD}/{ODD}.py", "def work():\n    print(0, flush=True)\nwork()\ninput()")
        command = [SHMPROF, "run", "--python", "--", sys.executable, source]
    else:
        text = '#include <unistd.h>\nint main(void) { write(1, "0\\n", 2); return pause(); }\n'
        source = write(
            f"{ODD}/{ODD}.c", text + "static int never(void) { return 0; }\nvoid *keep = never;"
        )
        compiler = CLANG if language == "clang" else Gcc(MAIN_GCC).cc
        command = [source.with_suffix("")]
        shmprof("cc", "--coverage", compiler, "-w", source, "-o", *command)
    process = start(*command, env=env)
    process.answer()

    views = [
        "ps",
        "show",
        "top --interval 0.1",
        "report",
        "report --by function",
        "report --never-run",
    ]
    views += ["window list", f"show --window {shlex.quote(ODD)}", f"doctor {process.pid}"]
    for view in views:
        result = shmprof(*shlex.split(view), env=daemon.env)
        assert "<b>&\"'[bold]\\x1b[2J\\x07\\u202e%s{x}" in result.stdout, view
        assert (result.stdout + result.stderr).replace("\n", "").isprintable(), view
        as_json = shmprof(*shlex.split(view), "--json", env=daemon.env).stdout
        assert (as_json.isascii(), json.dumps(ODD)[1:-1] in json.dumps(json.loads(as_json))) == (
            True,
            True,
        )

    shmprof("export", "--format", "cobertura", "-o", "out.xml", env=daemon.env)
    (element,) = ElementTree.parse("out.xml").iter("class")
    assert element.get("name") == "<b>&\"'[bold]\\x1b[2J\\x07\\u202e%s{x}" + source.suffix
    shmprof("export", "--format", "lcov", "-o", "out.info", env=daemon.env)
    assert f"SF:{source}\n" in Path("out.info").read_text()
    run("lcov", "--summary", "out.info")
