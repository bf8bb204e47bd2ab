"""A service whose code moves, whose daemon comes late, or which measures nothing."""

import errno
import json
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import ROOT, error_of, run, shmprof
from tests.support.processes import loss_kinds, wait_until
from tests.support.python import CLIENT, assert_as_marked, bodies_in, lines_of, samples_in, write
from tests.support.release import old_shmprof
from tests.support.services import move_link

# This starts a Python as the .pth file of an installed client would.
STARTING = {"PYTHONPATH": f"{ROOT}/client/shmprof/client/boot:{CLIENT['PYTHONPATH']}"}
STARTING |= {"SHMPROF_PYTHON": "lines"}

# For each line of input, it reads its settings again and forks a worker, as gunicorn does.
MASTER = """
    import os, runpy, sys
    top = sys.argv[1]
    for _ in sys.stdin:
        os.chdir(top)
        runpy.run_path(f"{top}/shop/settings.py")
        if not os.fork():
            sys.path.insert(0, os.getcwd() if sys.argv[2:] else top)
            import shop.views
            print(shop.views.release(), flush=True)
            os._exit(0)
        os.wait()
"""


def release(number):
    """Its lines lie elsewhere than those of any other."""
    top, above = Path(f"releases/{number}/shop"), "# a comment\n" * number
    write(top / "__init__.py", "")
    view = f"def release():  # ran\n    return {number}  # ran\ndef other():\n    pass  # missed"
    return [
        write(top / "settings.py", f"{above}DEBUG = False  # ran"),
        write(top / "views.py", above + view),
        write(top / "unused.py", f"{above}a = 1  # missed"),
    ]


def findings_of(pid):
    said = shmprof("doctor", "--json", pid, status=None).stdout
    return {one["check"]: one for one in json.loads(said)["findings"]}


@pytest.mark.parametrize(
    ("way", "source", "entered", "by_real_path"),
    [
        ("run", "current/shop", ".", False),
        ("run", ".", "current", True),
        ("variable", "{here}/current", ".", True),
        ("variable", ".", "current", True),
        ("variable", None, ".", False),
        ("variable", "shop", "releases/1", False),
    ],
)
@pytest.mark.breadth
def test_workers_are_measured_in_the_release_that_the_link_has_moved_to(
    daemon, start, here, way, source, entered, by_real_path
):
    first, second = release(1), release(2)
    move_link("current", "releases/1")
    env, prefix = daemon.env | {"PWD": here / entered}, []
    if way == "run":
        prefix = ["shmprof", "run", "--python", "--source", source, "--"]
    else:
        env |= STARTING | {"SHMPROF_PYTHON_SOURCE": (source or "").format(here=here)}
    command = [write("server/master.py", MASTER), here / "current", *["real"] * by_real_path]
    master = start(*prefix, sys.executable, *command, env=env, cwd=entered)
    assert master("reload") == 1
    assert_as_marked(daemon.snapshot(), *first)
    move_link("current", "releases/2")
    assert master("reload") == 2
    assert master.finish() == (0, "")
    if source == "shop":  # a package is followed by its imports, and the master makes none
        del second[0]
    for is_deleted in (False, True):
        if is_deleted:
            shutil.rmtree("releases/1")
        asked = ["--strict", "--json", "--root", "current"]
        assert "releases/1" not in shmprof("report", *asked, env=daemon.env).stdout
        assert_as_marked(daemon.snapshot(), *second)


@pytest.mark.parametrize("place", ["app.zip", "site-packages"])
def test_a_package_is_found_by_its_name_on_a_path_that_the_program_adds(daemon, place):
    names = ["plain/__init__", "plain/one", "space/wanted/two", "space/other/three", "single"]
    with zipfile.ZipFile("app.zip", "w") as bundle:
        for directory in ("space", "space/wanted", "space/other"):
            bundle.mkdir(directory)
        for name in names:
            bundle.write(write(f"site-packages/{name}.py", "a = 1"), f"{name}.py")
    program = f"import os, sys; sys.path.append(os.path.abspath({place!r}))\n"
    program += "import plain.one, space.wanted.two, space.other.three, single"
    env = STARTING | daemon.env | {"SHMPROF_PYTHON_SOURCE": "plain:space.wanted:single"}
    run(sys.executable, "-c", program, env=env)
    assert set(bodies_in(daemon)) == {f"{place}/{name}.py" for name in names if "other" not in name}


def test_a_namespace_package_is_measured_in_all_its_places_even_if_never_imported(execute, daemon):
    paths = [write(f"{one}/space/{one}.py", "a = 1  # ran") for one in ("first", "second")]
    paths.append(write("second/space/unused.py", "a = 1  # missed"))
    paths.append(write("second/never/imported.py", "a = 1  # missed"))
    program = "import sys; sys.path += ['first', 'second']; import space.first, space.second"
    execute(program, env=STARTING | {"SHMPROF_PYTHON_SOURCE": "space:never"})
    assert_as_marked(daemon.snapshot(), *paths)


def test_a_directory_does_not_bring_in_the_library_of_its_name(daemon):
    path = write("html/page.py", "a = 1  # ran")
    program = "import html, runpy; runpy.run_path('html/page.py')"
    run(
        sys.executable, "-c", program, env=STARTING | daemon.env | {"SHMPROF_PYTHON_SOURCE": "html"}
    )
    assert set(lines_of(daemon.snapshot())[0]) == {path.name}


WAITING = """
    import multiprocessing, sys, shmprof.client as client

    def child(pipe):
        client.Counter("jobs").inc(10)  # ran
        pipe.send(0)
        pipe.recv()

    if __name__ == "__main__":
        client.attach(sys.argv[1], name="shop", labels={"release": 7}, source=__file__)
        client.Counter("jobs").inc()  # ran
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("spawn").Process(target=child, args=[theirs]).start()
        print(ours.recv(), flush=True)
        input()
        never = 1  # missed
"""


def test_with_retries_attach_goes_on_without_a_daemon_and_loses_nothing(
    python, start, start_daemon
):
    path = write("main.py", WAITING)
    service = start(python, path, "daemon/socket", env=CLIENT | {"SHMPROF_RETRY": "0.02"})
    assert service.answer() == 0
    daemon = start_daemon()
    wait_until(lambda: len(daemon.ps(name="shop", labels={"release": "7"}).processes) == 2)
    wait_until(lambda: sum(one.runs for one in daemon.snapshot().series) == 6)
    snapshot = daemon.snapshot()
    assert samples_in(snapshot) == {"jobs_total{release=7}": 11}
    assert_as_marked(snapshot, path)


def test_retries_do_not_hide_a_bad_argument_and_a_detach_ends_them(execute):
    program = """
        import os, time, shmprof.client as client
        for arguments in ({"name": "n" * 300}, {"socket": "s" * 200}, {"fd": 0}):
            try:
                client.attach(**arguments)
            except client.AttachError as error:
                print(error.errno)
        client.attach("nowhere")
        client.detach()
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.01)
    """
    said = execute(program, env={"SHMPROF_RETRY": "0.01", "SHMPROF_SOCKET": "nowhere"})
    assert list(map(int, said.split())) == [errno.ENAMETOOLONG, errno.ENAMETOOLONG, errno.ENOTSOCK]


IDLE = "print(0, flush=True); input()"


def test_with_retries_run_goes_on_without_a_daemon(start, start_daemon):
    path = write("main.py", f"{IDLE}  # ran")
    words = ["run", "--socket", "daemon/socket", "--python", "--", sys.executable, path]
    for unusable in ("", "0.0001", "5s"):
        assert "no daemon" in error_of(*words, env={"SHMPROF_RETRY": unusable}, status=125)
    service = start("shmprof", *words, env={"SHMPROF_RETRY": "0.02"})
    assert service.answer() == 0
    daemon = start_daemon()
    wait_until(lambda: len(daemon.snapshot().series) == 2)
    assert_as_marked(daemon.snapshot(), path)
    service.tell("end")
    status, said = service.finish()
    assert (status, "attaches when a daemon answers" in said) == (0, True)


def test_a_service_that_measures_no_file_is_a_loss_until_its_first(daemon, start, here):
    write("shop.py", "a = 1")
    env = STARTING | daemon.env | {"SHMPROF_PYTHON_SOURCE": "shop", "SHMPROF_NAME": "web"}
    service = start(sys.executable, "-c", f"{IDLE}; import shop; {IDLE}", env=env)
    assert service.answer() == 0
    (loss,) = daemon.snapshot().losses
    assert (loss.kind, loss.source.name, loss.pids) == ("unmeasured", "web", (service.pid,))
    assert "no Python file has been measured" in error_of("report", env=daemon.env)
    found = findings_of(service.pid)["files"]
    assert (found["verdict"], "none from shop" in found["text"]) == ("problem", True)
    assert service("go on") == 0
    assert (daemon.snapshot().losses, "files" in findings_of(service.pid)) == ((), False)
    daemon.forget(name="web")
    assert daemon.snapshot().losses == ()


def test_a_master_and_a_helper_are_no_loss_but_another_service_is(daemon, start):
    write("shop.py", "a = 1")
    env = STARTING | daemon.env | {"SHMPROF_PYTHON_SOURCE": "shop"}
    program = f"import os\nif os.fork():\n    os.wait()\nimport shop\n{IDLE}"
    master = start(sys.executable, "-c", program, env=env)
    assert master.answer() == 0
    write("helper", f"#!{sys.executable}").chmod(0o755)
    run("./helper", env=env)
    counting = "import shmprof.client as client; client.attach(name='counters', source=[])"
    run(sys.executable, "-c", counting, env=daemon.env)
    assert len({one.source.name for one in daemon.snapshot().series}) == 3
    assert daemon.snapshot().losses == ()
    assert findings_of(master.pid)["files"]["verdict"] == "note"
    run("./helper", env=env | {"SHMPROF_NAME": "cron"})
    daemon.wait_for_folds(left=2)
    assert [(one.kind, one.source.name) for one in daemon.snapshot().losses] == [
        ("unmeasured", "cron")
    ]


@pytest.mark.wide
def test_a_service_that_measured_files_only_before_its_restart_is_a_loss(daemon, start, here):
    release(1), release(2)
    env = STARTING | daemon.env | {"SHMPROF_PYTHON_SOURCE": here / "releases/1/shop"}
    run(sys.executable, "-c", "import shop.views", env=env, cwd="releases/1")
    assert daemon.snapshot().losses == ()
    service = start(sys.executable, "-c", f"import shop.views; {IDLE}", env=env, cwd="releases/2")
    assert service.answer() == 0
    assert wait_until(lambda: loss_kinds(daemon.snapshot())) == ["unmeasured"]


@pytest.mark.wide
def test_the_first_release_names_the_loss_too(daemon):
    run(sys.executable, "-c", "", env=STARTING | daemon.env)
    shmprof("snapshot", "-o", "saved", env=daemon.env)
    assert loss_kinds(load("saved")) == ["unmeasured"]
    result = old_shmprof("show", "saved", status=None)
    assert "unmeasured" in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"SHMPROF_PYTHON": "branches"}, "unknown word 'branches'"),
        ({"SHMPROF_PYTHON": "0"}, "is Python, and is not attached"),
        ({"SHMPROF_SOCKET": "nowhere", "SHMPROF_RETRY": "60"}, "no daemon at nowhere"),
    ],
)
def test_a_service_that_is_not_measured_starts_all_the_same(daemon, start, variables, words):
    service = start(sys.executable, "-c", IDLE, env=STARTING | daemon.env | variables)
    assert (service.answer(), daemon.snapshot().series) == (0, ())
    assert any(words in one["text"] for one in findings_of(service.pid).values())
    service.tell("end")
    assert service.finish() == (0, "")
