"""The list of processes, while forks are still arriving."""

from concurrent.futures import ThreadPoolExecutor

from shmprof.control import Collector
from tests.support.processes import Driver


def test_children_that_ended_before_the_daemon_heard_of_them_are_not_listed(daemon, build):
    parent = Driver(build.driver(), env=daemon.env)
    parent.do("work 1")
    with Collector.connect(daemon.socket) as collector, ThreadPoolExecutor(1) as beside:
        collector.processes()
        daemon.freeze()
        listing = beside.submit(collector.processes)
        parent.do("children 20 work 1")
        daemon.thaw()
        assert [one.pid for one in listing.result().processes] == [parent.pid]
    parent.finish()
    assert daemon.calls()["handler"] == 21
