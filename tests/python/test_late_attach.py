"""Attaching to a program that is under way."""

import os
from pathlib import Path

import pytest

from shmprof.formats.export import to_coveragepy
from tests.support.commands import run
from tests.support.processes import loss_kinds
from tests.support.python import (
    CLIENT,
    assert_as_marked,
    environment_with_tools,
    lines_of,
    write,
)

FIVE_CASES = """
    import asyncio, os, sys, threading  # unknown
    from shmprof.client import attach

    def new_call():  # unknown
        return 1  # ran

    def never_called():
        return 1  # missed

    def in_another_thread(started, go):
        started.set()  # unknown
        go.acquire()
        done = True  # ran
        if not done:
            done = None  # missed

    async def suspended(go):
        done = False  # unknown
        await go.wait()
        done = True  # ran

    async def cancelled():
        try:
            await asyncio.Event().wait()
            done = False  # missed
        except asyncio.CancelledError:
            done = True  # ran

    def generator():
        yield 1
        yield 2  # ran

    async def serve():
        go = asyncio.Event()  # unknown
        tasks = [asyncio.create_task(suspended(go)), asyncio.create_task(cancelled())]
        await asyncio.sleep(0)
        attach(branch="branch" in sys.argv, counts="counts" in sys.argv)
        go.set()  # ran
        tasks[1].cancel()
        await asyncio.wait(tasks)

    def beneath_the_loop():
        started, go = threading.Event(), threading.Lock()  # unknown
        go.acquire()
        thread = threading.Thread(target=in_another_thread, args=[started, go])
        thread.start()
        started.wait()
        numbers = generator()
        next(numbers)
        asyncio.run(serve())
        go.release()  # ran
        thread.join()
        next(numbers)
        new_call()

    beneath_the_loop()
    if not sys.argv:  # ran
        never_called()  # missed
    os.kill(os.getpid(), 9)  # ran
"""


@pytest.mark.parametrize("options", ["", "branch", "counts"])
def test_it_sees_code_that_was_running_or_suspended(execute, daemon, options):
    execute(FIVE_CASES, options, status=-9)
    assert_as_marked(daemon.snapshot(), "main.py")
    calls = daemon.calls()
    assert calls.pop("never_called") == 0
    assert set(calls.values()) == {1}


def test_lines_of_an_earlier_import_are_unknown_and_every_export_says_so(execute, daemon):
    idle = """
        import os  # unknown
        class Shape:  # unknown
            sides = 3  # unknown
            def area(self):  # unknown
                return 0  # missed
    """
    later = "import os  # ran\nif not os:\n    os = 1  # missed\n"
    paths = write("idle.py", idle), write("later.py", later), write("unused.py", "a = 1  # missed")
    execute("import idle, shmprof.client\nshmprof.client.attach(source='.')\nimport later")
    snapshot = daemon.snapshot()
    assert_as_marked(snapshot, *paths)
    for remarks in (lines_of(snapshot)[1], to_coveragepy(snapshot)[1]):
        (note,) = remarks.notes
        assert ("unknown" in note, "idle.py" in note, "later.py" in note) == (True, True, False)


@pytest.mark.parametrize("loop", ["for _ in range(2)", "while turn < 2", "while True"])
def test_what_a_call_under_way_may_have_run_is_unknown_and_no_more(execute, daemon, loop):
    execute(f"""
        import contextlib
        from shmprof.client import attach
        def serve(turn):
            if turn:
                raise ValueError  # missed
            with contextlib.suppress(KeyError):
                raise KeyError  # unknown
            {loop}:
                if turn:
                    attach()
                    break  # ran
                try:
                    turn = 1 / turn  # unknown
                except ZeroDivisionError:
                    turn = 1  # unknown
            if not turn:  # ran
                return  # missed
        serve(0)
    """)
    assert_as_marked(daemon.snapshot(), "main.py")


def test_threads_that_start_later_and_finalizers_are_measured(execute, daemon):
    for number in range(40):
        write(f"part{number}.py", "def work():\n    return [[] for _ in range(50)]\n")
    execute("""
        import gc, importlib, threading
        from shmprof.client import attach
        class Cycle:
            def __del__(self):
                pass  # 40
        def work():
            for number in range(40):
                cycle = Cycle()  # 40
                cycle.cycle = cycle
                del cycle
                importlib.import_module(f"part{number}").work()
        attach(counts=True)
        gc.set_threshold(5)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert gc.isenabled()
        gc.collect()
    """)
    assert_as_marked(daemon.snapshot(), "main.py")


def test_a_file_that_changed_between_its_import_and_the_attach_is_a_named_loss(execute, daemon):
    write("edited.py", "def work(a):\n    return a < 1\n")
    execute(
        """
        import pathlib, edited, shmprof.client
        pathlib.Path("edited.py").write_text("def work(a):\\n    return a <= 1\\n")
        shmprof.client.attach()
        edited.work(1)
        """,
        env={"SHMPROF_LOG": "log"},
    )
    snapshot = daemon.snapshot()
    assert loss_kinds(snapshot) == ["dropped"]
    assert "edited.py: it has changed since it was imported" in Path("log").read_text()
    file = lines_of(snapshot)[0]["edited.py"]
    assert (file.lines, file.unknown) == ({}, {1, 2})


def test_code_that_a_hook_or_a_decorator_rewrote_is_no_edit(execute, daemon):
    hooked = write("hooked.py", "def work():\n    return 1  # ran\n")
    execute("""
        import ast, importlib.machinery, importlib.util, types
        from shmprof.client import attach
        class Loader(importlib.machinery.SourceFileLoader):
            def get_code(self, name):
                return compile(self.get_source(name).replace("1", "1 + id(0)"), self.path, "exec")
        path = __file__.replace("main", "hooked")
        spec = importlib.util.spec_from_loader("hooked", Loader("hooked", path))
        hooked = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(hooked)
        @types.coroutine
        def flagged():
            yield  # ran
        attach()
        hooked.work()
        next(flagged())
    """)
    assert_as_marked(daemon.snapshot(), hooked, "main.py")


def test_an_attach_wakes_no_lazy_module_and_repeats_no_warning(execute, daemon):
    write("lazy.py", "print('woken')")
    noisy = write("noisy.py", "def work(a):\n    return a is 1  # ran\n")
    output = execute("""
        import importlib.util, sys, warnings
        from shmprof.client import attach
        sys.dont_write_bytecode = True
        with warnings.catch_warnings(action="ignore"):
            import noisy
        spec = importlib.util.find_spec("lazy")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["lazy"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["lazy"])
        sys.dont_write_bytecode = False
        filters = warnings.filters[:]
        attach()
        noisy.work(1)
        print(warnings.filters == filters)
    """)
    assert (output, os.path.exists("__pycache__")) == ("True\n", False)
    assert_as_marked(daemon.snapshot(), noisy)


@pytest.mark.wide
@pytest.mark.parametrize("python_version", ["3.15"])
def test_an_attach_resolves_no_lazy_import(execute, daemon):
    late = write("late.py", "print('woken')  # ran\nvalue = 1  # ran\n")
    output = execute("""
        exec("lazy import late; lazy from late import value")
        from shmprof.client import attach
        attach()
        print("attached")
        print(value)
    """)
    assert output == "attached\nwoken\n1\n"
    assert_as_marked(daemon.snapshot(), late)


@pytest.mark.wide
def test_it_sees_a_greenlet_that_was_switched_out(python_version, daemon):
    program = """
        from greenlet import getcurrent, greenlet
        from shmprof.client import attach
        def work():
            before = 1  # unknown
            getcurrent().parent.switch()
            after = 1  # ran
        other = greenlet(work)
        other.switch()
        attach(branch=True)
        other.switch()
        done = True  # ran
    """
    run(environment_with_tools(python_version), write("main.py", program), env=CLIENT | daemon.env)
    assert_as_marked(daemon.snapshot(), "main.py")


def test_a_thread_that_is_just_starting_is_measured_and_no_loss(execute, daemon):
    execute("""
        import threading
        from shmprof.client import attach
        class Started(threading.Event):
            def set(self):
                super().set()
                attached.wait()
        def work():
            return 1  # ran
        attached, thread = threading.Event(), threading.Thread(target=work)
        thread._started = Started()
        thread.start()
        attach()
        attached.set()
        thread.join()
    """)
    assert_as_marked(daemon.snapshot(), "main.py")


def test_threads_that_threading_does_not_start_are_measured(execute, daemon):
    execute("""
        import _thread, ctypes
        from shmprof.client import attach
        def low_level():
            done.release()  # 1
        @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
        def called_from_c(argument):
            return None  # 2
        attach(counts=True)
        done = _thread.allocate_lock()
        done.acquire()
        _thread.start_new_thread(low_level, ())
        done.acquire()
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        for _ in range(2):
            libc.pthread_create(ctypes.byref(thread), None, called_from_c, None)
            libc.pthread_join(thread, None)
    """)
    assert_as_marked(daemon.snapshot(), "main.py")
    assert (daemon.calls()["low_level"], daemon.calls()["called_from_c"]) == (1, 2)


def test_threads_may_end_and_start_while_an_audit_hook_looks_at_the_attach(execute, daemon):
    program = """
        import sys, threading
        from shmprof.client import attach
        def audit(event, arguments):
            if event in ("sys.settrace", "sys.monitoring.register_callback") and not go.is_set():
                go.set()
                ending.join()
                starting.start()
                starting.join()
        go = threading.Event()
        ending, starting = threading.Thread(target=go.wait), threading.Thread()
        ending.start()
        sys.addaudithook(audit)
        attach()
        assert go.is_set()  # ran
    """
    execute(program, env={"PYTHONMALLOC": "debug"})  # which spoils what is freed
    assert_as_marked(daemon.snapshot(), "main.py")
