"""Most tests fork their commands with everything imported, which would hide a missing import."""

import shlex
import sys

import pytest

from shmprof.cli.export import command as export
from shmprof.cli.group import COMMANDS
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.go import Go
from tests.support.projects import commit
from tests.support.python import write

ALWAYS_UNFORKED = {"serve"}
SCRIPT = "from shmprof.client import Counter\nCounter('requests').inc()\n"


@pytest.mark.unforked
def test_every_command_and_format_works_in_an_interpreter_of_its_own(daemon, start, here):
    typed = {"daemon"}

    def said(line):
        typed.add(line.split()[0])
        return shmprof(*shlex.split(line), env=daemon.env | Go().env).stdout

    source = shlex.quote(str(PROGRAMS / "driver.c"))
    said(f"cc --coverage {CLANG} {source} -o web")
    said(f"cc --coverage --threads {Gcc(MAIN_GCC).cc} {source} -o job")
    assert said("cargo --coverage version").startswith("cargo ")
    said(f"go run -C {shlex.quote(str(PROGRAMS / 'go'))} .")
    assert "include" in said("flags cflags")
    assert int(said("size web")) > 0
    assert "shmprof" in said("completion bash")

    server = start("./web", env=daemon.env | {"SHMPROF_SIGNAL": "USR2"}).do("work 3")
    assert "has attached" in said(f"attach {server.pid}")
    said("snapshot -o early")
    said("window run all -- ./job 'work 2'")
    said(f"run --python -- {shlex.join([sys.executable, str(write('app.py', SCRIPT))])}")
    for line in ["ps", "show", "top --interval 0.1", f"doctor {server.pid}"]:
        assert "web" in said(line), line
    assert "app.py" in said("report")
    said("report --html site")
    assert "app.py" in said("report --markdown")
    assert (here / "site/index.html").exists()

    (kinds,) = (one.type.choices for one in export.params if "--format" in one.opts)
    for kind in kinds:
        said(f"export --format {kind} -o {kind}")
        assert run("find", kind, "-type", "f", "-size", "+0").stdout, kind

    commit("project", {"README": "Words.\n"}, "v1")
    write("project/README", "Other words.\n")
    assert said("affected v1 --root project") == "all\n"

    said("push --to store")
    assert "store" in said("cursor list")
    assert "store" in said("sql hottest --engine duckdb --from store")
    assert "Merged" in said("compact --store store --before 2100-01-01 --grace 0")
    said("pull --from store -o pulled")
    said("snapshot -o late")
    said("subtract -o since late early")
    said("merge -o both pulled early")
    assert all("job" in said(f"show {name}") for name in ("since", "both"))
    assert said("forget --name job") == "Forgot 1 series.\n"
    assert set(COMMANDS) - typed == ALWAYS_UNFORKED
