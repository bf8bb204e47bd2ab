"""forget and retention."""

import os

from tests.support.client import RawClient, manifest, region_bytes
from tests.support.commands import run
from tests.support.processes import loss_kinds, wait_until


def test_a_running_process_counts_on_from_zero_in_a_new_epoch(daemon, start, build):
    run(build.driver(), "work 1", env=daemon.env)
    daemon.wait_for_folds()
    server = start(env=daemon.env).do("work 2")
    epoch = daemon.snapshot().series[0].epoch
    assert daemon.forget() == 1
    assert daemon.snapshot().series == ()
    server.do("work 4")
    daemon.kill()
    assert daemon.start().calls()["handler"] == 4
    server.do("work 8").kill()
    daemon.wait_for_folds()
    assert daemon.calls()["handler"] == 12
    assert daemon.snapshot().series[0].epoch != epoch


def test_forgetting_one_process_or_one_build_leaves_the_rest(daemon, start, build):
    first = start(env=daemon.env).do("work 1", f"load 0 {build.plugin()}", "call 0 5")
    start(env=daemon.env).do("work 2").kill()
    daemon.wait_for_folds(left=1)
    plugin = next(one for one in daemon.snapshot().series if one.paths[0].endswith(b".so"))
    daemon.forget(build=plugin.layout.build)
    assert (daemon.calls()["handler"], "plugin_work" in daemon.calls()) == (3, False)
    daemon.forget(pid=first.pid)
    first.do("call 0 1")
    assert (daemon.calls()["handler"], daemon.calls()["plugin_work"]) == (2, 1)


def test_losses_are_forgotten_too_unless_they_are_still_going_on(daemon, start, build):
    server = start().do(f"load 0 {build.plugin()}", "unload 0", f"attach {daemon.socket}")
    with RawClient(daemon.socket) as client:
        client.attach()
    assert loss_kinds(daemon.ps()) == ["dropped", "unfinished"]
    daemon.forget()
    assert loss_kinds(daemon.ps()) == loss_kinds(daemon.snapshot()) == ["dropped"]
    server.kill()
    daemon.forget()
    assert (daemon.ps().losses, daemon.snapshot().losses) == ([], ())


def test_a_manifest_goes_when_nothing_refers_to_it(daemon, start, build):
    run(build.sample(), env=daemon.env)
    server = start(env=daemon.env).do("work 1")
    daemon.forget()
    assert len(os.listdir(daemon.state / "builds")) == 1
    server.do("children 1 work 2")
    run(build.sample(), 3, env=daemon.env)
    assert (daemon.calls()["handler"], daemon.calls()["collatz_steps"]) == (2, 3)


def test_idle_series_expire_and_running_ones_do_not(start_daemon, start, build):
    daemon = start_daemon(config="[retention]\nage = 0.2")
    run(build.driver(), "work 1", env=daemon.env)
    start(env=daemon.env).do("work 2")
    run(build.sample(), env=daemon.env)
    wait_until(lambda: "collatz_steps" not in daemon.calls())
    assert daemon.calls()["handler"] == 3
    wait_until(lambda: len(os.listdir(daemon.state / "builds")) == 1)


def test_past_the_size_the_idlest_series_go_and_that_is_named(start_daemon):
    daemon = start_daemon(config="[retention]\nsize = 10_000")
    for name in (b"old", b"middle", b"new"):
        with RawClient(daemon.socket) as client:
            client.attach(name, described=manifest(512))
            client.write(region_bytes([2**50] * 512))
        daemon.wait_for_folds()
    wait_until(lambda: daemon.snapshot().losses)
    snapshot = daemon.snapshot()
    assert [series.source.name for series in snapshot.series] == ["middle", "new"]
    assert [(loss.source.name, loss.kind) for loss in snapshot.losses] == [("old", "evicted")]


def test_a_running_process_that_a_restart_could_not_reach_stays_named(start_daemon, start):
    # Without capabilities, the daemon needs the descriptor that this process closes.
    powerless = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    daemon = start_daemon(prefix=powerless)
    server = start(env=daemon.env).do("work 2", "close_all")
    daemon.stop()
    assert daemon.start().calls()["handler"] == 2
    daemon.forget()
    assert [(loss.kind, loss.pids) for loss in daemon.snapshot().losses] == [
        ("unrecovered", (server.pid,))
    ]
