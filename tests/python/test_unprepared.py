"""`shmprof attach` for a Python that has nothing of shmprof."""

import os
import signal
import socket
import sys
from pathlib import Path

import pytest

import shmprof as package
from tests.support.commands import NOBODY, SHMPROF, error_of, run, shmprof
from tests.support.processes import wait_until
from tests.support.python import (
    VERSIONS,
    assert_as_marked,
    environment_with_tools,
    interpreter,
    lines_of,
    write,
)

NEW = [one for one in VERSIONS if int(one.partition(".")[2]) >= 14]
wide = pytest.mark.wide

WORK = """
    def work(amount):
        if amount < 0:
            return 0  # missed
        return amount  # ran
    """
# It answers each line with its id, after that many calls of `work`.
SERVER = """
    import os, sys, threading
    from shop.prices import work
    def serve():
        print(os.getpid(), flush=True)
        for line in sys.stdin:
            for number in range(int(line)):
                work(number)
            print(os.getpid(), flush=True)
    """


@pytest.fixture
def launch(start):
    """Starts a program that has printed its first number."""
    write("shop/prices.py", WORK)

    def launch(ending="serve()", version=NEW[0], flags=(), prefix=(), **options):
        program = write("main.py", SERVER)
        program.write_text(program.read_text() + write("ending", ending).read_text())
        python = sys.executable if version is None else interpreter(version)
        server = start(*prefix, python, *flags, program, **options)
        server.answer()
        return server

    return launch


def attach(daemon, pid, *flags, **options):
    return shmprof("attach", pid, "--timeout", 60, *flags, env=daemon.env, **options)


def wait_until_asleep(pid):
    states = (one / "stat" for one in Path(f"/proc/{pid}/task").iterdir())
    for state in states:
        wait_until(lambda state=state: state.read_text().rpartition(") ")[2][0] == "S")


def staged_for(pid):
    """The scripts that are left for a process."""
    scripts = Path(f"/proc/{pid}/root/tmp").glob("shmprof-attach-*/attach.py")
    return [one for one in scripts if f"main({pid}, " in one.read_text()]


def pids_in(daemon):
    return {process.pid for process in daemon.ps().processes}


@wide
@pytest.mark.parametrize("release", NEW)
def test_it_counts_from_the_attach_on_and_leaves_no_trace(daemon, launch, release):
    server = launch(version=release)
    server(7)
    wait_until_asleep(server.pid)
    flags = ["--source", "shop", "--counts", "--name", "web", "--label", "tier=1"]
    said = attach(daemon, server.pid, *flags)
    assert (said.stdout, said.stderr) == (f"Process {server.pid} has attached.\n", "")
    assert (staged_for(server.pid), len(os.listdir(f"/proc/{server.pid}/task"))) == ([], 1)
    server(5)
    assert "already" in attach(daemon, server.pid).stdout
    assert daemon.calls(name="web", labels={"tier": "1"}) == {"work": 5}
    assert_as_marked(daemon.snapshot(), "shop/prices.py")
    assert server.finish() == (0, "")


WAITS = {
    "sleep": "import time; print(0, flush=True); time.sleep(1e6); sys.exit('woken')",
    "poll": "import select; print(0, flush=True); select.poll().poll(10**9); sys.exit('woken')",
    "asyncio": "import asyncio; print(0, flush=True); asyncio.run(asyncio.Event().wait())",
    "lock": "threading.Thread(target=serve).start(); threading.Event().wait(); sys.exit('woken')",
    "loop": "print(0, flush=True)\nwhile True: pass",
}


@wide
@pytest.mark.parametrize("name", WAITS)
def test_a_waiting_or_busy_program_attaches_and_carries_on(daemon, launch, name):
    server = launch(WAITS[name])
    if name != "loop":
        wait_until_asleep(server.pid)
    attach(daemon, server.pid)
    assert (pids_in(daemon), staged_for(server.pid)) == ({server.pid}, [])
    server.process.terminate()
    assert server.finish() == (-signal.SIGTERM, "")


@wide
def test_a_wait_that_would_be_seen_to_end_is_left_alone_and_nothing_happens_later(daemon, launch):
    server = launch("""
        import signal
        signal.signal(signal.SIGUSR1, lambda *_: print(1, flush=True))
        print(0, flush=True)
        signal.pause()
        serve()
        """)
    wait_until_asleep(server.pid)
    assert "ran no Python" in error_of("attach", server.pid, "--timeout", 0.2, env=daemon.env)
    assert staged_for(server.pid) == []
    server.process.send_signal(signal.SIGUSR1)
    assert (server.answer(), server.answer(), server(1)) == (1, server.pid, server.pid)
    assert (pids_in(daemon), server.finish()) == (set(), (0, ""))


@wide
@pytest.mark.parametrize("target", ["threading.get_ident()", "other.ident"])
def test_what_a_signal_handler_raises_during_the_attach_reaches_the_program(daemon, launch, target):
    server = launch(f"""
        import signal, time
        other = threading.Thread(target=threading.Event().wait, daemon=True)
        other.start()
        def hook(event, arguments):
            if event == "import" and arguments[0] == "shmprof.client.attachment":
                signal.pthread_kill({target}, signal.SIGTERM)
                while {target} == other.ident:
                    pass
        sys.addaudithook(hook)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        print(0, flush=True)
        while True:
            pass
        """)
    attach(daemon, server.pid, status=None)
    assert server.finish() == (7, "")


@wide
def test_threads_that_come_and_go_are_not_disturbed(daemon, launch):
    server = launch("""
        def churn():
            while threading.main_thread().is_alive():
                with contextlib.suppress(RuntimeError):  # at the exit
                    threading.Thread(target=int).start()
        import contextlib
        for _ in range(3):
            threading.Thread(target=churn, daemon=True).start()
        serve()
        """)
    attach(daemon, server.pid, "--counts")
    server(9)
    assert (daemon.calls()["work"], server.finish()) == (9, (0, ""))


@wide
def test_spawned_workers_attach_now_and_later_under_one_name(daemon, launch):
    server = launch("""
        import multiprocessing
        if __name__ == "__main__":
            spawn = multiprocessing.get_context("spawn")
            with spawn.Pool(1) as early:
                early.apply(work, [1])
                serve()
                early.map(work, range(3))
            with spawn.Pool(1) as late:
                late.map(work, range(4))
        """)
    assert "Its workers have attached" in attach(daemon, server.pid, "--counts").stdout
    assert len(pids_in(daemon)) == 2
    assert server.finish() == (0, "")
    assert daemon.calls()["work"] == 7
    assert len({series.source for series in daemon.snapshot().series}) == 1


@wide
def test_the_settings_in_its_own_directory_choose_source_and_branches(daemon, launch):
    write(".coveragerc", "[run]\nbranch = true\nsource = shop, not_deployed")
    server = launch()
    assert "choose the source shop" in attach(daemon, server.pid, cwd="/").stderr
    server(1)
    files, _ = lines_of(daemon.snapshot())
    assert {name: sorted(one.branches.values()) for name, one in files.items()} == {
        "prices.py": [0, 1]
    }


@wide
def test_another_user_in_a_container_gets_a_copy_of_the_client(daemon, launch, root):
    """It has its own process ids, and cannot see shmprof's installation."""
    mounts = [f"mount -t tmpfs none {path}" for path in set(package.__path__)]
    mounts.append(f"mkdir python && mount --bind {interpreter(NEW[0]).parents[1]} python")
    become = f"setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups"
    script = " && ".join([*mounts, f"exec {become} python/bin/python main.py"])
    server = launch(prefix=["unshare", "--mount", "--pid", "--fork", "sh", "-c", script])
    (pid,) = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
    assert "it got a copy" in attach(daemon, pid, "--counts", "--source", "shop").stderr
    assert (server(3), daemon.calls(), server.finish()) == (1, {"work": 3}, (0, ""))


@wide
def test_each_obstacle_is_named_and_the_program_is_not_harmed(daemon, launch):
    closed, server = launch(flags=["-X", "disable-remote-debug"]), launch()
    assert "debugging switched off" in error_of("attach", closed.pid, env=daemon.env)
    assert "no daemon" in error_of("attach", server.pid)
    missing = ["--source", "nowhere", "--timeout", 60]
    assert "'nowhere' is no directory" in error_of("attach", server.pid, *missing, env=daemon.env)
    assert (pids_in(daemon), staged_for(server.pid)) == (set(), [])
    attach(daemon, server.pid)
    assert (closed.finish(), server.finish()) == ((0, ""), (0, ""))


@wide
def test_a_process_that_only_waits_for_its_daemon_is_not_called_attached(launch):
    server = launch(env={"SHMPROF_RETRY": 60, "SHMPROF_SOCKET": "missing.sock"})
    assert "cannot reach the daemon" in error_of("attach", server.pid, "--timeout", 60)


@wide
def test_missing_rights_are_named(daemon, launch, root):
    server = launch(f"os.setresuid({NOBODY}, {NOBODY}, {NOBODY}); serve()")
    weak = ["setpriv", "--bounding-set=-sys_ptrace", SHMPROF]
    assert "as root" in run(*weak, "attach", server.pid, env=daemon.env, status=1).stderr
    assert server.finish() == (0, "")


@wide
def test_an_older_python_is_told_what_to_do(launch):
    server = launch(version=VERSIONS[0])
    said = error_of("attach", server.pid)
    assert ("3.14 or later" in said, "shmprof run --python" in said) == (True, True)
    assert (server(1), server.finish()) == (server.pid, (0, ""))


def test_a_python_that_waits_for_its_signal_still_gets_that(daemon, launch):
    env = daemon.env | {"SHMPROF_SIGNAL": "USR2"}
    server = launch(version=None, prefix=[SHMPROF, "run", "--python", "--counts", "--"], env=env)
    server(2)
    assert "Leave out" in error_of("attach", server.pid, "--source", "shop")
    assert "has attached" in shmprof("attach", server.pid, "--timeout", 60).stdout
    assert daemon.calls()["work"] == 2


@wide
@pytest.mark.parametrize(
    ("flags", "least"),
    [(["--max-requests", 30], 4), (["--preload", "--threads", 2], 1)],
    ids=["recycled", "threads"],
)
def test_gunicorn_attaches_with_its_idle_workers_and_their_successors(
    daemon, start, here, flags, least
):
    write(
        "shop/web.py",
        """
        import os
        def app(environment, start_response):
            start_response("200 OK", [])
            return [str(os.getpid()).encode()]
        """,
    )

    def get():
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect("http")
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return int(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("http")
        listener.listen()
        words = ["--workers", 2, "--timeout", 600, "--log-level", "error"]
        words += ["--bind", f"fd://{listener.fileno()}", *flags, "shop.web:app"]
        command = [environment_with_tools(NEW[0]), "-m", "gunicorn", *words]
        server = start(*command, env={"HOME": here}, pass_fds=[listener.fileno()])
        get()
        attach(daemon, server.pid, "--source", "shop", "--counts")
        assert len({get() for _ in range(100)}) >= least
    assert daemon.calls()["app"] == 100
    server.process.terminate()
    assert server.finish() == (0, "")
