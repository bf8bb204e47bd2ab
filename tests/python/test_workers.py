"""Forks, multiprocessing, and processes that end without a word."""

from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import SHMPROF, shmprof
from tests.support.processes import loss_kinds
from tests.support.python import CLIENT, OWN_VERSION, assert_as_marked, lines_of, samples_in, write


@pytest.mark.parametrize("counts", [False, True])
def test_a_preforked_worker_that_calls_os_exit_is_covered(execute, daemon, counts):
    late = write("late.py", "def work():\n    return 1  # ran\n")
    execute(f"""
        import os, signal, shmprof.client
        def set_up():
            return 1  # 1
        def task(number):
            import late  # {3 if counts else 1}
            late.work()
            if number == 2:
                os.kill(os.getpid(), signal.SIGKILL)  # 1
            os._exit(0)  # {2 if counts else 1}
        shmprof.client.attach(counts={counts}, branch=True)
        set_up()
        for number in range(3):
            if not os.fork():
                task(number)
            os.wait()
    """)
    snapshot = daemon.snapshot()
    assert_as_marked(snapshot, "main.py", late)
    branches = lines_of(snapshot)[0]["main.py"].branches
    assert [branches[7, 0, way] for way in (0, 1)] == [1, 2 if counts else 1]


POOL = """
    import multiprocessing, sys
    import shmprof.client as client

    tasks = client.Counter("tasks")

    def task(counter):
        counter.inc()  # 6

    def nested():
        child = multiprocessing.get_context(sys.argv[1]).Process(target=task, args=[tasks])
        child.start()  # 1
        child.join()

    if __name__ == "__main__":
        if sys.argv[2:]:
            client.attach(name="pool", labels={"a": "b"}, counts=True)
        context = multiprocessing.get_context(sys.argv[1])
        started = context.Barrier(3)  # one killed while it attaches would be a named loss
        with context.Pool(2, started.wait) as pool:  # which ends its workers with SIGTERM
            started.wait()
            pool.map(task, [tasks] * 5)
        child = context.Process(target=nested)
        child.start()
        child.join()
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("way", ["attach", "run"])
@pytest.mark.breadth
def test_multiprocessing_with_each_start_method(execute, python, daemon, method, way):
    if way == "attach":
        execute(POOL, method, "attach", env={"PYTHONWARNINGS": "ignore::DeprecationWarning"})
    else:
        options = ["--python", "--counts", "--name", "pool", "--label", "a=b"]
        shmprof("run", *options, "--", python, write("main.py", POOL), method, env=daemon.env)
    snapshot = daemon.snapshot(name="pool", labels={"a": "b"})
    assert_as_marked(snapshot, "main.py")
    assert samples_in(snapshot) == {"tasks_total{a=b}": 6}


def test_run_with_a_descriptor_reaches_spawned_children(python, daemon):
    command = ["--", python, write("main.py", POOL), "spawn"]
    shmprof("run", "--python", "--counts", "--fd", *command, env=daemon.env)
    assert_as_marked(daemon.snapshot(), "main.py")


def test_a_spawned_child_that_has_no_way_to_attach_is_a_named_loss(execute):
    program = """
        import multiprocessing, shmprof.client
        if __name__ == "__main__":
            shmprof.client.attach()
            child = multiprocessing.get_context("spawn").Process()
            child.start()
            child.join()
            print(child.exitcode)
    """
    with open("region", "w+b") as region:
        region.truncate(1 << 20)
        env = {"SHMPROF_REGION_FD": region.fileno(), "SHMPROF_LOG": "log"}
        assert execute(program, env=env, pass_fds=[region.fileno()]) == "0\n"
    assert loss_kinds(load("region")) == ["dropped"]
    assert "a child of multiprocessing" in Path("log").read_text()


def test_a_subprocess_of_a_program_that_called_attach_is_left_alone(execute, daemon):
    write("other.py", "a = 1")
    execute("""
        import subprocess, sys, shmprof.client
        shmprof.client.attach()
        subprocess.run([sys.executable, "other.py"], check=True)
    """)
    assert set(lines_of(daemon.snapshot())[0]) == {"main.py"}


def resident(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(int(status.split(f"{kind}:")[1].split()[0]) for kind in ("RssAnon", "RssShmem"))


@pytest.mark.wide
def test_a_thousand_recycled_workers_keep_their_totals_in_flat_memory(python, daemon, start):
    program = """
        import os, sys
        import shmprof.client as client
        def handle():
            requests.inc()  # 3000
        client.attach(counts=True)
        requests = client.Counter("requests")
        for line in sys.stdin:
            for _ in range(int(line)):
                if not os.fork():
                    handle(), handle(), handle()
                    os._exit(0)
                os.wait()
            print(0, flush=True)
    """
    server = start(python, write("main.py", program), env=CLIENT | daemon.env)
    sizes = []
    for batches in (3, 7):
        for _ in range(batches):
            server.do("100")
            daemon.ps()  # so that a starved daemon's queue cannot overflow
        daemon.wait_for_folds(left=2)  # its own region and its pool
        series = len(daemon.snapshot().series)
        maps = len(Path(f"/proc/{server.pid}/maps").read_text().splitlines())
        sizes.append((series, maps, resident(server.pid), resident(daemon.process.pid)))
    snapshot = daemon.snapshot()
    assert_as_marked(snapshot, "main.py")
    assert samples_in(snapshot) == {"requests_total": 3000}
    assert {one.runs for one in snapshot.series} == {1001}
    (*early, own_early, daemon_early), (*late, own_late, daemon_late) = sizes
    assert (late, own_late <= own_early * 1.05, daemon_late <= daemon_early * 1.1) == (
        early,
        True,
        True,
    )


@pytest.mark.wide
@pytest.mark.parametrize("python_version", [OWN_VERSION])
def test_many_files_outgrow_a_region_on_every_backing(start_daemon, start, python, backing):
    daemon = start_daemon(backing=backing)
    files = 260  # with their tables for arcs, more than a memfd's spare room
    for number in range(files):
        write(f"part{number}.py", "def work():\n    return 1\nwork()\n" + "x = 0\n" * 400)
    program = f"""
        import importlib, sys, threading, shmprof.client as client
        def count():
            while not done.is_set():
                calls.inc()
                tally.append(1)
        client.attach(counts=True, branch=True)
        calls, done, tally = client.Counter("calls"), threading.Event(), []
        thread = threading.Thread(target=count)
        thread.start()
        sys.setswitchinterval(1e-5)
        for number in range({files}):
            importlib.import_module(f"part{{number}}")
        done.set()
        thread.join()
        print(len(tally), flush=True)
    """
    process = start(
        python,
        write("main.py", program),
        env=CLIENT | daemon.env | {"SHMPROF_LOG": "log", "SHMPROF_TIMEOUT": 60},
    )
    tally = process.answer()
    assert process.finish() == (0, "")
    snapshot = daemon.snapshot()
    assert 1 < Path("log").read_text().count("attached as") < 8
    assert (daemon.calls()["work"], loss_kinds(snapshot)) == (files, [])
    assert samples_in(snapshot) == {"calls_total": tally}
    assert lines_of(snapshot)[0]["main.py"].lines[4] == tally
    assert {one.runs for one in snapshot.series} == {1}


@pytest.mark.parametrize("counts", [False, True])
def test_the_children_of_a_fork_server_import_and_count_in_a_pool(execute, daemon, counts):
    times = 200 if counts else "ran"
    late = write("late.py", f"def work():\n    return 1  # {times}\n")
    output = execute(f"""
        import os, subprocess, shmprof.client
        requests = shmprof.client.Counter("requests")
        def handle(number):
            import late  # {times}
            late.work()
            requests.inc()
            shmprof.client.Counter("made_late").inc(2)
            if number == 199:
                return 1  # 1
        shmprof.client.attach(counts={counts}, branch=True)
        for number in range(200):
            if not os.fork():
                handle(number)
                os._exit(0)
            os.wait()
            if number in (64, 65):
                subprocess.run(["{SHMPROF}", "ps"], capture_output=True, check=True)
        print(sum("shmprof-region" in os.readlink(one) for one in os.scandir("/proc/self/fd")))
    """)
    snapshot = daemon.snapshot()
    assert_as_marked(snapshot, "main.py", late)
    assert samples_in(snapshot) == {"requests_total": 200, "made_late_total": 400}
    assert (output.split(), snapshot.losses) == (["2"], ())
