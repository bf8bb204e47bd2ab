"""`shmprof run --python`"""

import signal
import sys
from pathlib import Path

import msgpack
import pytest

from shmprof.formats.export import to_lines
from shmprof.profile.snapshot_file import load
from tests.support.commands import ROOT, error_of, run, shmprof
from tests.support.conda import programs_of
from tests.support.processes import calls_in, wait_until
from tests.support.python import assert_as_marked, lines_of, write
from tests.support.stock import export_lcov


def test_it_measures_another_environment_and_its_subprocesses(python):
    run(python, "-m", "venv", "--without-pip", "other env")
    assert run("other env/bin/python", "-c", "import shmprof", status=1)
    program = """
        import subprocess, sys
        subprocess.run(f"cd / && '{sys.executable}' '{sys.path[0]}/child.py'", shell=True)  # ran
        sys.exit(3)
        never = True  # missed
    """
    paths = [write("src/main.py", program), write("src/child.py", "a = 1  # ran")]
    paths.append(write("src/deep/unused.py", "def f():  # missed\n    return 1  # missed"))
    write("src/.hidden/skipped.py", "a = 1")
    write("src/env/pyvenv.cfg", "")
    write("src/env/skipped.py", "a = 1")
    command = ["--", "other env/bin/python", "src/main.py"]
    assert shmprof("run", "--python", "--source", "src", *command, status=3).stderr == ""
    assert_as_marked(load("shmprof.snapshot"), *paths)
    files, remarks = lines_of(load("shmprof.snapshot"))
    assert (set(files), remarks.notes) == ({path.name for path in paths}, [])
    assert files["unused.py"].functions == {(2, "f"): 0}


def test_the_program_sees_its_own_path_and_sitecustomize(python, here):
    write("own/sitecustomize.py", "MARK = 'its own'")
    program = "import sys; print(sys.path, sys.argv, sys.modules['sitecustomize'].MARK)"
    command, env = [python, write("main.py", program), "x"], {"PYTHONPATH": here / "own"}
    measured = shmprof("run", "--python", "--", *command, env=env)
    assert (measured.stdout, measured.stderr) == (run(*command, env=env).stdout, "")


def test_a_script_without_a_suffix_and_a_module_are_measured(python):
    paths = write("tool", "a = 1  # ran"), write("module.py", "a = 1  # ran")
    shmprof("run", "--python", "--", "sh", "-c", f"'{python}' tool; '{python}' -m module")
    assert_as_marked(load("shmprof.snapshot"), *paths)


def test_it_says_why_nothing_was_measured():
    write("main.py", "a = 1")
    write("empty/.keep", "")
    said = shmprof("run", "--python", "--", sys.executable, "-I", "main.py").stderr
    assert "nothing attached" in said
    assert "-E, -I or -S" in said
    said = shmprof("run", "--python", "--source", "empty", "--", sys.executable, "main.py").stderr
    assert "no Python file has been measured" in said
    for kind in ("lcov", "coveragepy", "prometheus"):
        assert error_of("export", "--format", kind, "-o", "out", "shmprof.snapshot")
    assert not Path("out").exists()


def test_a_source_may_be_an_installed_package_and_one_that_is_not_found_is_named():
    sources = ["--source", "msgpack", "--source", "misspelt"]
    result = shmprof("run", "--python", *sources, "--", sys.executable, "-c", "import msgpack")
    (warning,) = result.stderr.splitlines()
    assert "--source misspelt is no directory or file" in warning
    files = to_lines(load("shmprof.snapshot"))[0]
    assert set(files) == set(map(str, Path(msgpack.__file__).resolve().parent.glob("*.py")))


def test_bad_options_are_refused_before_the_command_runs():
    Path("a:b").mkdir()
    for source, words in [("no/such", "no directory or file"), ("a:b", "colon")]:
        assert words in error_of("run", "--python", "--source", source, "touch", "ran", status=125)
    assert "go with --python" in shmprof("run", "--branch", "touch", "ran", status=2).stderr
    assert not Path("ran").exists()


@pytest.mark.wide
def test_an_older_python_runs_unharmed_and_is_named():
    python = programs_of("python=3.10") / "python"
    result = shmprof("run", "--python", "--", python, "-c", "print('fine')")
    assert (result.stdout, "older than Python 3.11" in result.stderr) == ("fine\n", True)


def test_with_a_signal_it_measures_from_the_start_and_attaches_when_told(python, daemon, start):
    path = write("main.py", "print(0, flush=True)  # ran\ninput()\nnever = 1  # missed")
    env = daemon.env | {"SHMPROF_SIGNAL": "USR2"}
    server = start("shmprof", "run", "--python", "--", python, path, env=env)
    assert (server.answer(), daemon.snapshot().series) == (0, ())
    server.process.send_signal(signal.SIGUSR2)
    wait_until(lambda: len(daemon.snapshot().series) == 2)
    assert_as_marked(daemon.snapshot(), path)


EXTENSION = """
    #include <capi.h>
    #include <shmprof.h>
    static PyObject *work(PyObject *self, PyObject *argument) {
        struct shmprof_counter *calls;
        shmprof_counter_open(&calls, "calls", "b=2,a=1");
        shmprof_counter_add(calls, 1);
        if (argument == &_Py_NoneStruct)
            return NULL;
        return none();
    }
    static struct py_method methods[] = {PY_METHOD("work", work, PY_ONE_ARG, NULL), {NULL}};
    static struct py_module module = {.head = {1}, .name = "fast", .methods = methods};
    PyObject *PyInit_fast(void) { return PyModuleDef_Init((PyModuleDef *)&module); }
"""


@pytest.mark.parametrize("compiler", ["clang-22", "gcc"])
@pytest.mark.parametrize("way", ["run", "attach"])
@pytest.mark.breadth
def test_python_and_its_c_extension_give_one_lcov_file(python, daemon, execute, compiler, way):
    headers = [f"-I{ROOT}/client/c", f"-I{ROOT}/client/c/python", "-D_GNU_SOURCE"]
    source = write("fast.c", EXTENSION)
    shmprof("cc", "--coverage", compiler, "-shared", "-fPIC", *headers, source, "-o", "fast.so")
    program = """
        import os, sys, fast, shmprof.client as client
        fast.work(1)
        if sys.argv[1:]:
            client.attach(socket=sys.argv[1])
        client.Counter("calls", {"a": 1, "b": 2}).inc(10)
        if not os.fork():
            fast.work(2)
            os._exit(0)
        os.wait()
        os.kill(os.getpid(), 9)
    """
    if way == "run":
        shmprof(
            "run", "--python", "--", python, write("main.py", program), env=daemon.env, status=-9
        )
    else:
        execute(program, daemon.socket, env={"SHMPROF_SOCKET": ""}, status=-9)
    files, _ = export_lcov("--strict", env=daemon.env)
    assert [files["fast.c"]["DA"][line] for line in (5, 8, 9)] == [2, 0, 2]
    assert [files["main.py"]["DA"][line] for line in (7, 9)] == [1, 1]
    assert calls_in(daemon.snapshot())["calls{a=1,b=2}"] == 12
    assert len(daemon.snapshot().manifests) == 4  # the interpreter, each file and one counter


@pytest.mark.parametrize("script", ["-", "/dev/stdin"])
def test_a_program_that_is_no_file_is_no_loss(python, script):
    path = write("module.py", "a = 1  # ran")
    program = "import sys; sys.path.append(''); import module"
    assert shmprof("run", "--python", "--", python, script, input=program).stderr == ""
    assert_as_marked(load("shmprof.snapshot"), path)
