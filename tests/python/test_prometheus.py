"""shmprof.client.prometheus, beside prometheus_client's multiprocess mode."""

import importlib
import json
import math
import re

import prometheus_client
import pytest

from shmprof.control import Collector
from shmprof.formats.export import to_prometheus
from shmprof.profile.difference import subtract
from shmprof.profile.levels import MOST_ENDED
from shmprof.profile.snapshot import merge
from shmprof.profile.snapshot_file import load
from tests.support.commands import run, shmprof
from tests.support.fleet import Service, pulled, push
from tests.support.metered import Twins, parsed
from tests.support.pools import pools_of
from tests.support.processes import loss_kinds
from tests.support.python import OWN_VERSION, VERSIONS, samples_in

IMPORT = "import os, shmprof.client; from shmprof.client.prometheus import *"


@pytest.fixture(params=[OWN_VERSION, pytest.param("newest", marks=pytest.mark.wide)])
def python_version(request):
    return VERSIONS[-1] if request.param == "newest" else request.param


@pytest.fixture
def twins(start, daemon):
    twins = Twins(start, daemon.env)
    twins.run(0, "attach()")
    return twins


@pytest.fixture
def region():
    """Children count in the seats of a supplied region from the first one on."""
    with open("region", "w+b") as file:
        file.truncate(16 << 20)
        yield {"env": {"SHMPROF_REGION_FD": file.fileno()}, "pass_fds": [file.fileno()]}


def gauges_in(samples):
    return {key: value for key, value in samples.items() if key[0].startswith(("plain", "queue"))}


def test_a_scrape_is_equal_through_recycled_and_killed_workers(start, daemon, python):
    twins = Twins(start, daemon.env, python)
    twins.run(0, "attach()")
    twins.assert_equal(daemon.snapshot())
    twins.hire(1, 2, 3)
    twins.run(0, "fork(4)")  # which uses no metric
    twins.assert_equal(daemon.snapshot())
    twins.run(0, "end(1, True); end(2, False); end(4, True)")
    twins.assert_equal(daemon.snapshot())
    twins.recycle(range(5, 9))
    daemon.wait_for_folds(left=2)
    twins.run(3, "work(10)")
    twins.assert_equal(daemon.snapshot())
    daemon.stop()
    daemon.start()
    twins.run(0, "end(3, True)")
    twins.assert_equal(daemon.snapshot())


@pytest.mark.wide
def test_serve_gives_that_scrape_and_keeps_its_limit(twins, daemon, here):
    def scrape(limit):
        options = ["--listen", here / f"{limit}.sock", "--max-samples", limit]
        with Service("serve", *options, ready="serving on", env=daemon.env):
            page = run("curl", "-sf", "--unix-socket", options[1], "http://localhost/metrics")
        samples = parsed(re.sub(r"(?m)^(# \w+ )?shmprof_.*\n", "", page.stdout).encode(), pids)
        return samples, int(re.search(r'left_out{group="named"} (\d+)', page.stdout)[1])

    twins.hire(1)
    twins.recycle([2, 3])
    pids, expected = twins.our_numbers, twins.expected()
    count = sum(isinstance(key, tuple) for key in expected)
    assert scrape(count) == (expected, 0)
    fewer, left_out = scrape(count - 1)
    assert count - sum(isinstance(key, tuple) for key in fewer) == left_out > 0


def test_workers_that_attach_after_the_fork_bring_only_their_own_values(start, daemon):
    twins = Twins(start, daemon.env)
    twins.run(0, "work(7)")
    twins.hire(1, 2)
    twins.run(0, "fork(3); fork(4)")
    for number in (3, 1, 4, 2, 0):
        twins.run(number, "attach()")
    twins.run(3, "work(4)")
    twins.run(0, "end(1, True)")
    twins.assert_equal(daemon.snapshot())


def test_workers_in_seats_keep_the_values_of_earlier_ones_apart(start, region):
    twins = Twins(start, **region)
    twins.run(0, "attach()")
    twins.hire(1)
    twins.recycle(range(2, 9))
    twins.run(0, "fork(9)")
    twins.run(9, "pass")
    twins.assert_equal(load("region"))
    twins.run(9, "work(9)")
    twins.run(1, "os.closerange(50, 100)")
    twins.assert_equal(load("region"))
    twins.run(0, "end(1, True); end(9, True)")
    twins.assert_equal(load("region"))


@pytest.mark.wide
def test_a_seated_worker_in_a_container_is_live_until_it_ends(root, start, region):
    twins = Twins(start, prefix=["unshare", "--pid", "--fork", "--mount-proc"], **region)
    twins.run(0, "attach()")
    twins.hire(1, 2)
    twins.run(0, "end(1, True)")
    twins.assert_equal(load("region"))


def test_a_process_that_switches_takes_its_values_along(twins, daemon):
    twins.run(0, "work(2)")
    twins.hire(1)
    for number in (0, 1):
        twins.run(number, "attach(name='other')")
        twins.run(number, "attach(name='last')")
    twins.run(1, "work(5)")
    daemon.wait_for_folds(left=2)
    assert gauges_in(twins.found(daemon.snapshot(name="last"))) == gauges_in(twins.expected())
    samples = to_prometheus(daemon.snapshot())[0].decode().splitlines()
    assert all('process="last"' in line for line in samples if line.startswith(("plain", "queue")))


def test_a_gauge_counts_once_though_another_thread_keeps_moving_it(execute, daemon):
    execute(f"""
        {IMPORT}
        import sys, threading
        gauge = Gauge("steps", "", multiprocess_mode="sum")
        def switch():
            for number in range(20):
                shmprof.client.attach(source=[], name=f"web{{number % 2}}")
        sys.setswitchinterval(1e-4)
        thread, steps = threading.Thread(target=switch), Counter("steps", "")
        thread.start()
        while thread.is_alive():
            gauge.inc()
            steps.inc()
    """)
    samples = samples_in(daemon.snapshot())
    assert samples["steps"] == samples["steps_total"] > 0


@pytest.mark.wide
def test_a_fork_server_stays_equal_and_keeps_a_bounded_number_of_ended_workers(twins, daemon):
    last = 0
    while not pools_of(daemon):
        twins.recycle([last := last + 1])
    twins.recycle(range(last + 1, last + 100))
    last += 100
    twins.hire(last)
    daemon.wait_for_folds(left=2)
    dropped = {("pid", number) for number in range(1, last - MOST_ENDED)}
    expected = {key: value for key, value in twins.expected().items() if not dropped & {*key}}
    snapshot = daemon.snapshot()
    assert twins.found(snapshot) == expected
    assert f"{MOST_ENDED} of its {last - 1} ended" in to_prometheus(snapshot)[1].notes[0]
    assert max(len(one.levels.ended) for one in snapshot.series if one.levels) == MOST_ENDED

    daemon.forget()
    assert to_prometheus(daemon.snapshot())[1].gaps == []
    twins.run(0, f"end({last}, True)")
    (gap,) = to_prometheus(daemon.snapshot())[1].gaps
    own = expected["queue_all", ("name", "mail"), ("pid", last)]
    samples = samples_in(daemon.snapshot())
    recent = expected["queue_mostrecent", ("name", "mail")]
    for mode, value in (("all", own), ("sum", own), ("mostrecent", recent)):
        assert [samples[key] for key in samples if key.startswith(f"queue_{mode}")] == [value]
    for mode in ("min", "max"):
        assert samples[f"queue_{mode}{{name=mail}}"] == own or f"queue_{mode}" in gap


def test_forgetting_keeps_the_values_of_running_processes_alone(twins, daemon):
    twins.hire(1, 2, 4)
    twins.run(0, "end(2, True)")
    daemon.wait_for_folds(left=3)
    twins.run(0, "end(4, True)")
    daemon.forget()
    found = gauges_in(twins.found(daemon.snapshot()))
    live = {key: value for key, value in gauges_in(twins.expected()).items() if "live" in key[0]}
    as_others = {(name.replace("live", ""), *rest): value for (name, *rest), value in live.items()}
    assert found == live | as_others


def test_a_period_leaves_gauges_out_and_says_so(twins, daemon):
    twins.hire(1)
    push(daemon)
    before = daemon.snapshot()
    with Collector.connect(daemon.socket) as collector:
        collector.start_window("period")
    twins.hire(2)
    push(daemon)
    periods = subtract(daemon.snapshot(), before), daemon.snapshot(window="period"), pulled()
    for snapshot, count in zip(periods, (1, 1, 2), strict=True):
        found = twins.found(snapshot)
        assert (gauges_in(found), found["shop:seconds_count",]) == ({}, count)
        assert "no value for a period: busy, " in to_prometheus(snapshot)[1].notes[0]
    twins.assert_equal(daemon.snapshot())


@pytest.mark.wide
def test_the_snapshots_of_two_daemons_merge(twins, daemon, start_daemon):
    other = start_daemon("other")
    twins.hire(1, 2)
    twins.run(2, f"attach(socket={other.socket!r})")
    twins.assert_equal(merge([daemon.snapshot(), other.snapshot()]))


@pytest.mark.wide
def test_a_lost_region_counts_as_ended_at_its_checkpoint(twins, daemon):
    twins.hire(1)
    push(daemon)  # which makes a checkpoint
    daemon.kill()
    twins.run(0, "end(1, True)")
    daemon.start()
    snapshot = daemon.snapshot()
    assert loss_kinds(snapshot) == ["unrecovered"]
    samples, expected = samples_in(snapshot), twins.expected()
    assert samples["plain_sum"] == expected["plain_sum",] != 0
    assert samples["plain_livesum"] == expected["plain_livesum",] == 0


def test_blocks_and_functions_are_timed_and_gauges_hold_any_float(execute, daemon):
    output = execute(f"""
        {IMPORT}
        import asyncio, inspect, time
        shmprof.client.attach(source=[])
        waits, last = Summary("waits", "", ["way"]), Gauge("last", "", multiprocess_mode="max")
        @waits.labels("coroutine").time()
        async def wait(seconds):
            await asyncio.sleep(seconds)
        with last.time() as outer, waits.time() as timer:
            asyncio.run(wait(0.02))
            timer.labels(way="block")
        assert inspect.iscoroutinefunction(wait) and str(inspect.signature(wait)) == "(seconds)"
        odd = Gauge("odd", "", ["kind"], multiprocess_mode="mostrecent")
        for text in ("nan", "-inf", "5e-324"):
            odd.labels(text).set(text)
        odd.labels("now").set_to_current_time()
        print(outer.duration, timer.duration, time.time())
    """)
    outer, inner, now = map(float, output.split())
    samples = samples_in(daemon.snapshot())
    assert samples["last"] == outer > inner > samples["waits_sum{way=coroutine}"] > 0.019
    assert samples["waits_sum{way=block}"] == pytest.approx(inner, abs=1e-9)
    assert (samples["odd{kind=-inf}"], samples["odd{kind=5e-324}"]) == (-math.inf, 5e-324)
    assert math.isnan(samples["odd{kind=nan}"])
    assert now - 60 < samples["odd{kind=now}"] <= now
    assert "-inf  odd{kind=-inf} (a gauge)" in shmprof("show", env=daemon.env).stdout
    shown = json.loads(shmprof("show", "--json", env=daemon.env).stdout)["series"]
    by_name = {one["name"]: one for series in shown for one in series["functions"]}
    assert by_name["odd{kind=-inf}"]["values"] == [{"pid": None, "value": "-inf"}]
    assert by_name["waits{way=block}"]["count"] == 1


@pytest.mark.wide
@pytest.mark.parametrize("python_version", [OWN_VERSION])
def test_a_release_that_changes_a_gauge_is_shown_and_the_rest_is_named(execute, daemon):
    for mode in ("sum", "max"):
        gauge = f"Gauge('depth', 'By {mode}.', multiprocess_mode='{mode}')"
        execute(f"{IMPORT}; shmprof.client.attach(source=[], name='web'); {gauge}.set(2)")
        daemon.wait_for_folds()
    text, remarks = to_prometheus(daemon.snapshot())
    assert text == b'# HELP depth By max.\n# TYPE depth gauge\ndepth{process="web"} 2.0\n'
    assert remarks.gaps == ["left out: the values of depth whose mode is not max"]


@pytest.mark.parametrize(
    "call",
    [
        "Counter('', '')",
        "Counter('a', '', ['__b'])",
        "Counter('a', '', ['b', 'b'])",
        "Counter('a', '').labels()",
        "Counter('a', '', ['b']).inc()",
        "Counter('a', '', ['b']).count_exceptions()",
        "Counter('a', '', ['b']).labels()",
        "Counter('a', '', ['b']).labels(c=1)",
        "Counter('a', '', ['b']).labels(1).labels(1)",
        "Counter('a', '', ['b', 'c']).labels(1, c=1)",
        "Counter('a', '').inc(-1)",
        "Counter('a', '').inc('1')",
        "Counter('a', '').inc(1, amount=1)",
        "Summary('a', '', ['quantile'])",
        "Summary('a', '', ['b']).observe(1)",
        "Summary('a', '').observe()",
        "Histogram('a', '', ['le'])",
        "Histogram('a', '', buckets=[2, 1])",
        "Histogram('a', '', buckets=['nan'])",
        "Histogram('a', '', buckets=['inf'])",
        "Gauge('a', '', multiprocess_mode='mean')",
        "Gauge('a', '', multiprocess_mode='livemostrecent').dec()",
        "Gauge('a', '', ['b']).set(1)",
        "Gauge('a', '', ['b']).track_inprogress()",
        "Gauge('a', '').set('x')",
    ],
)
def test_a_mistake_raises_what_it_does_there(call, monkeypatch):
    monkeypatch.setattr(prometheus_client.REGISTRY, "register", lambda _: None)
    raised = []
    for module in (prometheus_client, importlib.import_module("shmprof.client.prometheus")):
        with pytest.raises((TypeError, ValueError, RuntimeError)) as error:
            eval(call, dict(vars(module)))
        raised.append(error.type)
    assert raised[0] == raised[1]


def test_all_that_it_lacks_is_refused_with_advice():
    ours = importlib.import_module("shmprof.client.prometheus")
    for name in {*prometheus_client.__all__, "multiprocess"} - {*ours.__all__}:
        with pytest.raises(ImportError, match=rf"has no {name}\. \w+ "):
            exec(f"from shmprof.client.prometheus import {name}")
    for kind in ours.__all__:
        theirs = getattr(prometheus_client, kind)
        assert {name for name in dir(theirs) if name[0] != "_"} <= {*dir(getattr(ours, kind))}
    gauge = ours.Gauge("lacks", "")
    for call in (gauge.clear, gauge.remove, gauge.collect, lambda: gauge.set_function(int)):
        with pytest.raises(NotImplementedError, match="called for gauge:lacks"):
            call()
    for arguments in (("a.b", ""), ("a", "", ["pid"]), ("a", "", ["é"])):
        with pytest.raises(ValueError, match=r"use |choose "):
            ours.Gauge(*arguments)
