"""attach() and detach(): their options, their failures, and the tools that they run beside."""

import errno
import json
import sys
import zipfile
from pathlib import Path

import pytest

from shmprof.control.collector import open_attach_connection
from tests.support.commands import ROOT, run
from tests.support.processes import loss_kinds
from tests.support.python import (
    CLIENT,
    OWN_VERSION,
    assert_as_marked,
    environment_with_tools,
    lines_of,
    samples_in,
    write,
)

STATE = """
    import gc, os, signal, sys, threading
    from multiprocessing import spawn
    import shmprof.client as client

    def state():
        monitoring = getattr(sys, "monitoring", None)
        tools = monitoring and [(monitoring.get_tool(n), monitoring.get_events(n)) for n in (3, 4)]
        return [
            tools, sys.gettrace(), threading.gettrace(), gc.isenabled(), dict(os.environ),
            os.listdir("/proc/self/task"), os.listdir("/proc/self/fd"), sys.path[:],
            signal.pthread_sigmask(signal.SIG_BLOCK, []), sorted(spawn.get_preparation_data("")),
        ]
"""


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("socket='nowhere', name='other'", errno.ENOENT, "Start `shmprof daemon`"),
        ("fd=0", errno.ENOTSOCK, "not connected to a daemon"),
        ("socket='a', fd=0", errno.EINVAL, "Give one"),
        ("source='no_such'", errno.ENOENT, "no directory, file or package"),
        ("name='n' * 300", errno.ENAMETOOLONG, "255 bytes"),
        ("labels={'a': 'b,c'}", errno.EINVAL, "commas"),
    ],
)
@pytest.mark.breadth
def test_a_failure_raises_one_clear_error_and_changes_nothing(
    execute, daemon, python, arguments, code, words
):
    output = execute(f"""{STATE}
    before = state()
    try:
        client.attach({arguments})
    except client.AttachError as error:
        print(error.errno, error.__context__, error)
    assert state() == before
    client.attach()
    """)
    assert output.startswith(f"{code} None ")
    assert words in output
    assert {one.source.name for one in daemon.snapshot().series} == {Path(python).name}


def test_detach_restores_the_interpreter_and_another_attach_starts_afresh(execute, daemon):
    execute(f"""{STATE}
    def work(arm):
        if arm == 1:
            return 1
        if arm == 2:
            return 2
        return 3
    before, calls = state(), client.Counter("calls")
    client.attach(name="first")
    work(1), calls.inc(1)
    client.detach()
    assert state() == before
    work(2), calls.inc(10)
    client.attach(name="second", labels={{"try": 2}})
    work(3), calls.inc(100)
    client.attach(name="third", counts=True)
    work(1), work(1)
    """)
    source = Path("main.py").read_text().splitlines()
    returns = [
        source.index(f"{' ' * indent}return {n}") + 1 for n, indent in [(1, 8), (2, 8), (3, 4)]
    ]
    for name, counts, total in [
        ("first", [1, 0, 0], 1),
        ("second", [0, 0, 1], 110),
        ("third", [2, 0, 0], 0),
    ]:
        snapshot = daemon.snapshot(name=name)
        assert [lines_of(snapshot)[0]["main.py"].lines[line] for line in returns] == counts
        assert list(samples_in(snapshot).values()) == [total]
    assert daemon.snapshot(labels={"try": "2"}).series


def test_attaching_again_as_before_changes_nothing(execute, daemon):
    later = write("later.py", "if not __name__:\n    a = 1  # missed\n")
    execute("import shmprof.client as c\nc.attach(name='a')\nimport later\nc.attach(name='a')")
    assert_as_marked(daemon.snapshot(), later)
    assert {one.runs for one in daemon.snapshot().series} == {1}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("None", {"main.py", "__init__.py", "used.py", "unused.py", "other.py"}),
        ("'shop'", {"__init__.py", "used.py", "unused.py"}),
        ("['other.py', 'installed.inner']", {"other.py", "inner.py"}),
        ("'.'", {"main.py", "__init__.py", "used.py", "unused.py", "other.py"}),
        ("'colorsys'", {"colorsys.py"}),
    ],
)
def test_source_chooses_the_files(execute, daemon, source, expected):
    for name in ["shop/__init__", "shop/used", "shop/unused", "other"]:
        write(f"{name}.py", "a = 1")
    write("site-packages/installed/inner.py", "a = 1")
    write("page.html", "a = 1")
    execute(f"""
        import sys, shmprof.client
        sys.path.append("site-packages")
        shmprof.client.attach(source={source})
        import colorsys, installed.inner, other, shop.used
        for name in ("page.html", "made_up.py", "<string>"):
            exec(compile("a = 1", name, "exec"), {{}})
    """)
    files, remarks = lines_of(daemon.snapshot())
    assert (set(files), remarks.gaps) == (expected, [])


def test_a_module_in_a_zip_file_is_measured_and_one_without_source_is_a_loss(execute, daemon):
    with zipfile.ZipFile("bundle.zip", "w") as bundle:
        bundle.writestr("zipped.py", "def work():\n    return 1\n")
    write("bare.py", "a = 1")
    execute("""
        import os, py_compile, sys, shmprof.client
        py_compile.compile(os.path.abspath("bare.py"), "bare.pyc")
        os.remove("bare.py")
        sys.path.append(os.path.abspath("bundle.zip"))
        shmprof.client.attach()
        import bare, zipped
        zipped.work()
    """)
    assert (daemon.calls()["work"], loss_kinds(daemon.snapshot())) == (1, ["dropped"])


def test_nothing_raises_once_the_daemon_is_gone(execute, daemon):
    for number in range(3):
        write(f"part{number}.py", "a = 1")
    output = execute(f"""
        import os, signal, shmprof.client as client
        client.attach(branch=True)
        os.kill({daemon.process.pid}, signal.SIGKILL)
        while "zombie" not in open("/proc/{daemon.process.pid}/status").read():
            pass
        import part0
        if not os.fork():
            import part1
            os._exit(0)
        print(os.wait()[1])
        for number in range(2500):  # more than the region holds
            client.Counter("requests", {{"number": number}}).inc()
        import part2
        client.detach()
    """)
    assert output == "0\n"


def test_a_signal_handlers_exception_and_a_full_stack_reach_the_program_as_they_would(execute):
    write("slow.py", "a = 1")
    write("deep.py", "a = 1")
    output = execute("""
        import signal, sys, threading, shmprof.client
        def interrupt(number, frame):
            raise TimeoutError("from the handler")
        def audit(event, arguments):
            # While shmprof reads the file, another thread takes the signal.
            is_ours = event == "open" and sys._getframe(1).f_code.co_name == "read_source_text"
            if is_ours and arguments[0].endswith("slow.py") and next(first_time, False):
                go.release()
                signalled.acquire()
        def send():
            go.acquire()
            signal.pthread_kill(threading.get_ident(), signal.SIGALRM)
            signalled.release()
        # The handler may raise anywhere, and could break an Event in the middle of its wait.
        go, signalled = threading.Lock(), threading.Lock()
        go.acquire(), signalled.acquire()
        first_time = iter([True])
        signal.signal(signal.SIGALRM, interrupt)
        sys.addaudithook(audit)
        threading.Thread(target=send).start()
        shmprof.client.attach()
        try:
            import slow
        except TimeoutError as error:
            print(error)

        code = compile(open("deep.py").read(), __file__.replace("main", "deep"), "exec")
        def descend():
            try:
                descend()
            except RecursionError:
                exec(code, {})
        descend()
        print("survived")
    """)
    assert output == "from the handler\nsurvived\n"


def test_an_audit_hook_that_forbids_reading_is_a_loss_and_no_error(execute, daemon):
    write("secret.py", "a = 1")
    execute("""
        import sys, shmprof.client
        shmprof.client.attach()
        code = compile(open("secret.py").read(), __file__.replace("main", "secret"), "exec")
        def audit(event, arguments):
            if event == "open":
                raise RuntimeError("no files")
        sys.addaudithook(audit)
        exec(code, {})
    """)
    assert loss_kinds(daemon.snapshot()) == ["dropped"]


BESIDE = """
    import sys, shmprof.client as client
    def work():
        return 1  # ran
    def idle():
        return 1  # missed
    try:
        client.attach()
    except client.AttachError as error:
        print(error)
        client.attach(source=[])
    client.Counter("calls").inc()
    work()
"""


@pytest.mark.parametrize("tool", ["ctrace", "sysmon", "pdb"])
def test_it_works_beside_another_tool_or_says_why_not(python_version, daemon, tool):
    is_own = python_version == OWN_VERSION
    python = sys.executable if is_own else environment_with_tools(python_version)
    write("main.py", BESIDE)
    env = CLIENT | daemon.env | {"COVERAGE_CORE": tool}
    if tool == "pdb":
        output = run(python, "-m", "pdb", "main.py", input="b 3\nc\nc\nq\n", env=env).stdout
        assert "main.py(3)work()" in output
    else:
        output = run(
            python, "-m", "coverage", "run", "--include=main.py", "main.py", env=env
        ).stdout
        run(python, "-m", "coverage", "json")
        theirs = json.loads(Path("coverage.json").read_text())["files"]["main.py"]
        assert (3 in theirs["executed_lines"], 5 in theirs["missing_lines"]) == (True, True)
    assert samples_in(daemon.snapshot()) == {"calls_total": 1}
    if python_version == "3.11":
        assert "Python 3.11 has room for one trace function, and that is <" in output
    else:
        assert_as_marked(daemon.snapshot(), "main.py")


def test_a_tool_that_comes_later_is_a_named_loss_only_where_it_displaces_us(
    execute, daemon, python_version
):
    program = """
        import sys, shmprof.client
        shmprof.client.attach(name=sys.argv[1])
        sys.settrace(sys.gettrace() if sys.argv[1] == "restored" else lambda *event: None)
        done = True  # ran
    """
    for name in ("restored", "replaced"):
        execute(program, name)
    assert_as_marked(daemon.snapshot(name="restored"), "main.py")
    if python_version == "3.11":
        assert loss_kinds(daemon.snapshot(name="replaced")) == ["diverted"]
    else:
        assert_as_marked(daemon.snapshot(name="replaced"), "main.py")


def test_a_tool_that_takes_only_new_threads_is_such_a_loss_too(execute, daemon, python_version):
    execute("""
        import threading, shmprof.client
        shmprof.client.attach()
        threading.settrace(lambda *event: None)
        threading.Thread().start()
    """)
    assert loss_kinds(daemon.snapshot()) == (["diverted"] if python_version == "3.11" else [])


@pytest.mark.wide
@pytest.mark.parametrize("python_version", ["3.12", "3.14", "3.15"])
def test_it_names_the_tools_that_hold_its_ids(execute):
    output = execute("""
        import sys, shmprof.client as client
        sys.monitoring.use_tool_id(3, "one")
        sys.monitoring.use_tool_id(4, "another")
        try:
            client.attach()
        except client.AttachError as error:
            print(error)
    """)
    assert "another and one hold" in output


def test_a_sandbox_with_no_socket_attaches_through_a_descriptor(python, daemon, here):
    program = """
        import multiprocessing, os, sys
        import shmprof.client as client
        def task():
            client.Counter("tasks").inc()  # ran
        if __name__ == "__main__":
            assert not any(map(os.path.exists, ["/proc/self", "/dev/null", sys.argv[2]]))
            client.attach(fd=int(sys.argv[1]), name="boxed")
            os.close(int(sys.argv[1]))
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=task)
                child.start()
                child.join()  # ran
    """
    path = write("box/main.py", program)
    prefix = run(python, "-c", "import sys; print(sys.base_prefix)").stdout.strip()
    wanted = ["/usr", "/lib", "/lib64", Path(prefix).resolve(), ROOT, path.parent]
    mounts = [word for one in wanted for word in ("--ro-bind-try", one, one)]
    with open_attach_connection(daemon.socket) as connection:
        fd = connection.fileno()
        command = ["bwrap", "--unshare-all", "--die-with-parent", *mounts, "--remount-ro", "/"]
        command += [Path(python).resolve(), path, fd, daemon.socket]
        assert run(*command, env=CLIENT, pass_fds=[fd]).stderr == ""
    assert_as_marked(daemon.snapshot(name="boxed"), path)
    assert samples_in(daemon.snapshot()) == {"tasks_total": 2}


def test_a_region_has_no_source_text(execute, daemon):
    write("settings.py", "PASSWORD = 'correct horse'")
    execute("import shmprof.client\nshmprof.client.attach()\nimport settings")
    manifests = [one.data for one in daemon.snapshot().manifests.values()]
    assert any(b"settings.py" in data for data in manifests)
    assert not any(b"horse" in data or b"PASSWORD" in data for data in manifests)


def test_importing_the_client_loads_little(python):
    program = (
        "import sys; a = set(sys.modules); import shmprof.client; print(*set(sys.modules) - a)"
    )
    loaded = run(python, "-c", program, env=CLIENT).stdout.split()
    assert "shmprof.client._native" in loaded
    assert {name for name in loaded if not name.startswith("shmprof")} <= {"errno"}
