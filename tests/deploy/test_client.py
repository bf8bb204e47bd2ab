"""`shmprof-client`: alone, beside `shmprof`, and under real servers through one variable."""

import contextlib
import json
import os
import shutil
import signal
import sys
import tomllib
from pathlib import Path

import pytest

from shmprof.protocol.errors import ShmprofError
from tests.support.checkout import commit_copy, copy_of_the_checkout
from tests.support.commands import PROGRAMS, ROOT, run, shmprof
from tests.support.processes import loss_kinds, wait_until
from tests.support.pypi import environment_with
from tests.support.python import assert_as_marked, samples_in, write
from tests.support.release import installed
from tests.support.services import get, move_link

pytestmark = [pytest.mark.wide, pytest.mark.xdist_group("client-wheel")]

COUNTING = "import shmprof.client as client; client.Counter('jobs').inc(3)  # ran"


def pip(environment, *arguments):
    words = ["--python", f"{environment}/bin/python", "--disable-pip-version-check", *arguments]
    return run(sys.executable, "-m", "pip", *words).stdout


def environment_of(path, *requirements):
    run(sys.executable, "-m", "venv", "--without-pip", path)
    pip(path, "install", *requirements)
    return Path(path).absolute()


@pytest.fixture(scope="session")
def wheel(shared_directory):
    """It is built by way of the source release."""
    output = shared_directory / "client-wheel"
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", output, ROOT / "client")
    (found,) = output.glob("*-linux_*.whl")
    return found


@pytest.fixture(scope="session")
def with_client(shared_directory, wheel):
    return environment_of(shared_directory / "client-environment", "--no-index", wheel)


def assert_measures(environment, daemon, name):
    path = write("main.py", f"{COUNTING}\nimport shmprof.client.prometheus")
    env = daemon.env | {"SHMPROF_PYTHON": "1", "SHMPROF_NAME": name}
    assert run(f"{environment}/bin/python", path, env=env).stderr == ""
    assert_as_marked(snapshot := daemon.snapshot(name=name), path)
    assert samples_in(snapshot) == {"jobs_total": 3}
    assert {one.runs for one in snapshot.series} == {1}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_is_one_small_package_that_the_variable_turns_on(request, daemon, here, source):
    if source == "wheel":
        environment = request.getfixturevalue("with_client")
    else:
        commit_copy(copy_of_the_checkout(here / "checkout"))
        environment = environment_of(
            "with space", f"git+file://{here}/checkout#subdirectory=client"
        )
        shutil.rmtree("checkout")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    listed = json.loads(pip(environment, "list", "--format", "json"))
    assert listed == [{"name": "shmprof-client", "version": version}]
    files = [one for one in (environment / "lib").rglob("*") if one.is_file()]
    assert sum(one.stat().st_size for one in files) < 1_000_000
    assert_measures(environment, daemon, "alone")


def test_without_the_variable_python_loads_nothing_more(with_client, daemon):
    run(sys.executable, "-m", "venv", "--without-pip", "empty")
    words = ["-c", "import sys; print(len(sys.path), sorted(sys.modules))"]
    bare = run("empty/bin/python", *words).stdout
    assert run(with_client / "bin/python", *words, env=daemon.env).stdout == bare
    run(with_client / "bin/python", "-I", *words, env=daemon.env | {"SHMPROF_PYTHON": "1"})
    assert daemon.snapshot().series == ()


def test_a_broken_client_keeps_no_service_from_starting(with_client, daemon, start):
    shutil.copytree(with_client, "broken", symlinks=True)
    next(Path("broken").rglob("_native.abi3.so")).write_text("for another machine")
    env = daemon.env | {"SHMPROF_PYTHON": "1", "SHMPROF_LOG": "log"}
    service = start("broken/bin/python", "-c", "print(0, flush=True); input()", env=env)
    assert service.answer() == 0
    assert "has not loaded the client" in shmprof("doctor", service.pid, status=1).stdout
    service.tell("end")
    assert service.finish() == (0, "")
    assert "ImportError" in Path("log").read_text()


def test_either_distribution_can_be_replaced_or_removed_beside_the_other(wheel, daemon, here):
    build = ["-m", "build", "--no-isolation", "--wheel", "--outdir", "dist"]
    run(sys.executable, *build, copy_of_the_checkout(here / "checkout"))
    (whole,) = Path("dist").glob("*.whl")
    options = ["--no-index", "--no-deps", "--no-compile"]
    both = environment_of("both", *options, wheel, whole)
    assert_measures(both, daemon, "both")
    pip(both, "uninstall", "--yes", "shmprof-client")
    assert_measures(both, daemon, "whole")
    # Its own commands are not measured, or a daemon would try to attach to itself.
    run(both / "bin/shmprof", "cc", "true", env=daemon.env | {"SHMPROF_PYTHON": "1"}, status=None)
    assert daemon.snapshot(name="shmprof").series == ()
    pip(both, "install", *options, wheel)
    pip(both, "uninstall", "--yes", "shmprof")
    assert_measures(both, daemon, "client")


def test_beside_the_first_release_it_leaves_that_one_whole(with_client, daemon):
    env = daemon.env | {"PYTHONPATH": installed(), "SHMPROF_PYTHON": "lines"}
    path = write("main.py", f"{COUNTING}\nimport shmprof.protocol as it; print(it.__file__)")
    assert run(with_client / "bin/python", path, env=env).stdout.startswith(str(installed()))
    assert_as_marked(daemon.snapshot(), path)


GUNICORN = ["gunicorn", "--workers", 2, "--bind=unix:{here}/http", "--pid={here}/pid", "shop.wsgi"]
SERVERS = {
    "sync": GUNICORN,
    "sync, preloaded": [*GUNICORN, "--preload"],
    "gevent": [*GUNICORN, "--worker-class", "gevent"],
    "gevent, preloaded": [*GUNICORN, "--worker-class", "gevent", "--preload"],
    "asyncio": ["uvicorn", "--uds", "{here}/http", "--lifespan", "off", "shop.asgi:application"],
}


def release(number):
    """Its view answers with its number, and its lines lie elsewhere than any other's."""
    top = shutil.copytree(PROGRAMS / "python/shop", Path(f"releases/{number}/shop").absolute())
    text = (top / "urls.py").read_text().replace("RELEASE = 0", f"RELEASE = {number}")
    return write(top / "urls.py", "# a comment\n" * number + text)


def first_answer(path):
    with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
        return get(path)
    return None


def has_arrived(daemon, path):
    """A process is listed a moment before its files are ready."""
    with contextlib.suppress(AssertionError, KeyError, ShmprofError):
        assert_as_marked(daemon.snapshot(), path)
        return True
    return False


@pytest.mark.parametrize("name", SERVERS)
def test_django_is_measured_through_the_variable_across_a_late_daemon_and_a_deploy(
    with_client, start, start_daemon, here, name
):
    first, second = release(1), release(2)
    move_link("current", "releases/1")
    tool, *words = SERVERS[name]
    needed = [tool, "django", "gevent", "packaging"]
    places = [environment_with(one)["PYTHONPATH"] for one in needed]
    env = {"PYTHONPATH": ":".join(places), "PYTHONDONTWRITEBYTECODE": ""}
    env |= {"HOME": here, "PWD": here / "current", "SHMPROF_SOCKET": here / "daemon/socket"}
    env |= {"SHMPROF_PYTHON": "lines", "SHMPROF_RETRY": "0.05"}
    env |= {"SHMPROF_PYTHON_SOURCE": here / "current/shop"}
    command = [with_client / "bin/python", f"{places[0]}/bin/{tool}", "--log-level", "error"]
    command += [str(word).format(here=here) for word in words]
    server = start(*command, env=env, cwd="current")
    assert wait_until(lambda: first_answer("/early")) == 1

    daemon, processes = start_daemon(), 1 if name == "asyncio" else 3
    wait_until(lambda: len(daemon.ps().processes) == processes)
    old = {one.pid for one in daemon.ps().processes} - {server.pid}
    assert get("/") == 1
    wait_until(lambda: has_arrived(daemon, first))

    move_link("current", "releases/2")
    if name == "asyncio":
        server.kill()
        start(*command, env=env, cwd="current")
    elif "--preload" in words:  # a reload would keep the old code
        server.process.send_signal(signal.SIGUSR2)
        wait_until(lambda: os.path.exists("pid.2"))
        server.process.terminate()
    else:
        server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: old.isdisjoint(one.pid for one in daemon.ps().processes))
    assert (wait_until(lambda: first_answer("/early")), get("/")) == (2, 2)
    shutil.rmtree("releases/1")
    assert_as_marked(daemon.snapshot(), second)
    assert loss_kinds(daemon.snapshot()) == []
    said = shmprof("report", "--strict", "--root", "current", env=daemon.env)
    assert "shop/urls.py" in said.stdout
