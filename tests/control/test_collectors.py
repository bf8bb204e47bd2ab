"""The blocking and the asyncio collector, and a client that knows only docs/control.md."""

import asyncio
import inspect
import os
import re
import sys

import pytest

from shmprof.control import AsyncCollector, Collector
from shmprof.profile.snapshot_file import decode_snapshot
from shmprof.protocol.errors import NoDaemonError, RefusedError, ShmprofError
from tests.support.commands import ROOT, run
from tests.support.processes import calls_in


def test_both_collectors_have_the_same_methods_and_the_page_names_them():
    def methods(kind):
        return {
            name: list(inspect.signature(method).parameters)
            for name, method in inspect.getmembers(kind, callable)
            if not name.startswith("_")
        }

    assert methods(AsyncCollector) == methods(Collector)
    page = (ROOT / "docs/control.md").read_text()
    assert [name for name in methods(Collector) if f"{name}(" not in page] == []


def test_an_operation_has_one_signature_and_one_docstring_in_both_collectors():
    names = {name for name in vars(Collector) if not name.startswith("_")}
    for name in names - {"connect", "window", "close"}:
        blocking, waiting = getattr(Collector, name), getattr(AsyncCollector, name)
        assert inspect.signature(blocking) == inspect.signature(waiting)
        assert blocking.__doc__ and blocking.__doc__ == waiting.__doc__
        assert inspect.iscoroutinefunction(waiting) and not inspect.iscoroutinefunction(blocking)
    assert inspect.signature(Collector.forget).return_annotation is int


def test_importing_the_blocking_collector_loads_neither_asyncio_nor_numpy():
    program = "import sys; from shmprof.control import Collector; print(*sys.modules)"
    assert not {"asyncio", "numpy"} & set(run(sys.executable, "-c", program).stdout.split())


def test_the_blocking_collector_works_inside_an_event_loop(daemon):
    async def main():
        with Collector.connect(daemon.socket) as collector:
            return collector.snapshot().series

    assert asyncio.run(main()) == ()


def test_tasks_share_one_connection_and_each_gets_its_own_answer(daemon, start):
    servers = [start(env=daemon.env | {"SHMPROF_NAME": f"n{n}"}).do(f"work {n}") for n in range(5)]

    async def main():
        async with await AsyncCollector.connect(daemon.socket) as collector:
            snapshots = await asyncio.gather(*(collector.snapshot(f"n{n}") for n in range(5)))
            assert [calls_in(one)["handler"] for one in snapshots] == list(range(5))
            async with collector.window("w", "n1"):
                servers[1].do("work 20")
            file = await collector.snapshot_file(window="w")
            assert calls_in(decode_snapshot(file))["handler"] == 20
            assert [window.name for window in await collector.windows()] == ["w"]
            with pytest.raises(RefusedError, match="there is no window x"):
                await collector.stop_window("x")
            assert (await collector.snapshot(format="metric")).series == ()
            assert len((await collector.processes(pid=servers[0].pid)).processes) == 1

            await collector.hold("place")
            assert await collector.cut("cursor", "place", "host")
            delta = await collector.pending("cursor")
            assert (delta.host, calls_in(delta.snapshot)["handler"]) == ("host", 30)
            await collector.delivered(delta.id)
            (cursor,) = (await collector.status()).cursors
            assert (cursor.pending, cursor.pushed_at) == (0, delta.snapshot.taken_at)
            await collector.drop_cursor("cursor")
            assert await collector.forget() == 5

    asyncio.run(main())


def test_a_manifest_travels_once_while_its_build_stays_in_the_answers(daemon, build, start):
    server = start(env=daemon.env | {"SHMPROF_NAME": "web"}).do("work 1")
    with Collector.connect(daemon.socket) as collector:
        (manifest,) = collector.snapshot().manifests.values()
        run(build.driver("-DOTHER", "-O1"), "work 5", env=daemon.env | {"SHMPROF_NAME": "job"})
        with collector.window("w"):
            server.do("work 2")

        both = collector.snapshot()
        assert len(both.manifests) == 2 and calls_in(both)["handler"] == 8
        assert both.manifests[manifest.layout.build] is manifest
        window = collector.snapshot("web", window="w")
        assert window.manifests[manifest.layout.build] is manifest
        assert calls_in(window)["handler"] == 2
        assert decode_snapshot(collector.snapshot_file()).manifests == both.manifests

        assert calls_in(collector.snapshot("job"))["handler"] == 5
        (again,) = collector.snapshot("web").manifests.values()
        assert again == manifest and again is not manifest


def test_a_late_answer_is_never_taken_for_the_next_one(daemon):
    async def main():
        with pytest.raises(NoDaemonError):
            await AsyncCollector.connect("missing")
        descriptors = len(os.listdir("/proc/self/fd"))
        cancelled = await AsyncCollector.connect(daemon.socket)
        impatient = await AsyncCollector.connect(daemon.socket, timeout=0.01)
        daemon.freeze()
        task = asyncio.create_task(cancelled.processes())
        with pytest.raises(ShmprofError, match="did not answer: timed out"):
            await impatient.processes()
        task.cancel()
        await asyncio.wait([task])
        daemon.thaw()
        for collector in (cancelled, impatient):
            with pytest.raises(ShmprofError, match="did not answer"):
                await collector.status()
        assert len(os.listdir("/proc/self/fd")) == descriptors

    asyncio.run(main())


def test_the_examples_in_the_page_print_what_ran(daemon, build):
    run(build.driver(), "work 1234", env=daemon.env | {"SHMPROF_NAME": "web"})
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/control.md").read_text(), re.DOTALL)
    assert "import shmprof" not in examples[-1] and "from shmprof" not in examples[-1]
    for example in examples:
        assert "1234" in run(sys.executable, "-c", example, env=daemon.env).stdout
