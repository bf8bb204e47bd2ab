"""Value profiles: in fixed memory, through every event in a process's life."""

import json
import os
import signal
from collections import Counter
from pathlib import Path

import pytest

from shmprof.formats.files import load
from shmprof.formats.functions import list_functions
from shmprof.profile.snapshot import merge
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG, LLVM_PROFDATA, call_numbers
from tests.support.processes import loss_kinds, sites_in
from tests.support.stock import export_profdata, optimised

TARGETS = 10_000
NINETY_TO_TEN = [("handler", 90), ("setup", 10)]


@pytest.fixture
def driver(build):
    return build.driver(mode="--pgo")


@pytest.fixture(scope="session")
def spray(build, shared_directory):
    functions = "".join(f"void f{n}(void) {{}}\n" for n in range(TARGETS))
    names = ",".join(f"f{n}" for n in range(TARGETS))
    table = f"#define TARGETS {TARGETS}\nvoid (*targets[])(void) = {{{names}}};\n"
    (shared_directory / "targets.h").write_text(functions + table)
    program = build("spray", "spray.c", f"-I{shared_directory}", mode="--pgo")

    def spray(*arguments, env=None):
        """The program's own tally."""
        output = run(program, *arguments, env=env, status=-signal.SIGKILL).stdout
        return {f"f{n}": int(count) for n, count in enumerate(output.split())}

    return spray


def stock_targets(*files):
    shown = run(LLVM_PROFDATA, "show", "--ic-targets", "--text", "--function=dispatch", *files)
    pairs = (line.partition(":") for line in shown.stdout.splitlines() if ":" in line[1:-1])
    return sorted(((name, int(count)) for name, _, count in pairs), key=lambda pair: -pair[1])


def test_calls_split_90_to_10_are_there_after_sigkill(start_daemon, start, build, backing, version):
    daemon = start_daemon(backing=backing)
    driver = build.driver(mode="--pgo", compiler=f"clang-{version}")
    start(driver, env=daemon.env).do("hot 90", "cold 10").kill()
    assert daemon.targets() == NINETY_TO_TEN
    assert stock_targets(export_profdata("ours", env=daemon.env)) == NINETY_TO_TEN


def test_the_compiler_takes_a_live_export_and_promotes_the_hot_call(daemon, start, build, version):
    clang, include = f"clang-{version}", shmprof("flags", "cflags").stdout.split()
    server = start(build.driver("-O2", mode="--pgo", compiler=clang), env=daemon.env)
    server.do("hot 90000", "cold 1000")
    said = shmprof("export", "--format", "profdata", "-o", "live", env=daemon.env).stderr
    assert (said, server("pid")) == ("", server.pid)
    assert "icmp eq" in (ir := optimised(clang, "live", PROGRAMS / "driver.c", *include))
    assert any("icmp eq" in line and "@handler" in line for line in ir.splitlines())


@pytest.mark.parametrize("before", [[], ["thread"]], ids=["alone", "threaded"])
def test_values_from_before_a_late_attach_are_kept(daemon, start, driver, before):
    start(driver).do(*before, "hot 50", "cold 10", f"attach {daemon.socket}", "hot 40").kill()
    assert (daemon.targets(), loss_kinds(daemon.snapshot())) == (NINETY_TO_TEN, [])


@pytest.mark.parametrize("before", [[], ["thread"]], ids=["alone", "threaded"])
def test_switching_and_detaching_count_each_value_once(daemon, start, driver, before):
    process = start(driver, env=daemon.env | {"SHMPROF_NAME": "a", "LLVM_PROFILE_FILE": "raw"})
    process.do(*before, "hot 3", "name b", "hot 4", "cold 1", "detach", "cold 5", "hot 2")
    process.finish()
    assert daemon.targets(name="a") == [("handler", 3)]
    assert daemon.targets(name="b") == [("handler", 4), ("setup", 1)]
    assert stock_targets("raw") == [("setup", 5), ("handler", 2)]


def test_values_from_before_a_fork_count_once(daemon, driver):
    run(driver, "cold 10,children 9 hot 10", env=daemon.env)
    assert daemon.targets() == NINETY_TO_TEN


@pytest.mark.parametrize("before", [[], ["thread"]], ids=["alone", "threaded"])
def test_a_family_that_attaches_late_reports_its_common_values_once(daemon, start, driver, before):
    attach = f"attach {daemon.socket}"
    start(driver).do(*before, "cold 10", f"children 8 hot 10,{attach}", "hot 10", attach)
    assert daemon.targets() == NINETY_TO_TEN


def test_an_unattached_program_dumps_and_resets_its_values_as_stock_does(start, build):
    for stock in (True, False):
        first, second = f"first-{stock}", f"second-{stock}"
        process = start(build.driver(mode="--pgo", stock=stock), env={"LLVM_PROFILE_FILE": first})
        process.do("hot 7", "cold 3", "write_file", f"set_filename {second}", "reset", "cold 2")
        process.finish()
        assert stock_targets(first) == [("handler", 7), ("setup", 3)]
        assert [pair for pair in stock_targets(second) if pair[1]] == [("setup", 2)]


def test_forgetting_takes_a_live_process_s_values_away(daemon, start, driver):
    process = start(driver, env=daemon.env).do("hot 500", "cold 500")
    daemon.forget()
    process.do("hot 90", "cold 10")
    assert daemon.targets() == NINETY_TO_TEN


def test_values_outlast_the_daemon(daemon, driver):
    run(driver, "hot 45,cold 10", env=daemon.env)
    daemon.stop()
    run(driver, "hot 45", env=daemon.start().env)
    assert daemon.targets() == NINETY_TO_TEN


def test_ten_processes_under_aslr_merge_to_one_entry_for_each_target(daemon, start, driver, build):
    plugin, bases = build.plugin(mode="--pgo"), set()
    for _ in range(10):
        process = start(driver, env=daemon.env).do(f"load 0 {plugin}", "dispatch 0 5", "hot 9")
        bases.add(Path(f"/proc/{process.pid}/maps").read_text().partition("-")[0])
        process.kill()
    assert len(bases) > 1
    expected = [("handler", 90), ("plugin_work", 50)]
    assert daemon.targets() == stock_targets(export_profdata("out", env=daemon.env)) == expected


def test_a_library_that_takes_an_unloaded_one_s_address_keeps_its_own_targets(
    daemon, start, driver, build
):
    first = build.plugin(mode="--pgo")
    second = build.plugin(
        "-Dplugin_work=other_work", "-Wl,--defsym=plugin_work=other_work", mode="--pgo"
    )
    process = start(driver, env=daemon.env)
    for plugin, times in ((first, 5), (second, 3), (first, 2)):
        process.do(f"load 0 {plugin}", f"dispatch 0 {times}", "unload 0")
    assert daemon.targets() == [("plugin_work", 7), ("other_work", 3)]


def test_a_target_outside_the_selection_is_unknown(daemon, start, driver, build):
    start(driver, env=daemon.env).do(f"load 0 {build.plugin(mode='--pgo')}", "dispatch 0 5")
    (own,) = (one for one in daemon.snapshot().series if one.paths[0].endswith(b"driver"))
    assert daemon.targets(build=own.layout.build) == [(None, 5)]


def test_a_region_holds_no_address_of_a_target(daemon, start, driver, build):
    process = start(driver, env=daemon.env)
    plugins = [build.plugin(mode="--pgo"), build.plugin(mode=None)]
    for number, plugin in enumerate(plugins):
        process.do(f"load {number} {plugin}", f"dispatch {number} 1", "hot 1")
    assert {name for name, _ in daemon.targets()} == {"handler", "plugin_work", None}
    maps = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
    tops = {int(line.partition("-")[0], 16) >> 24 for line in maps if " r-xp " in line}
    words = memoryview(daemon.held_regions()[0].read_bytes()).cast("Q")
    mask = 0x3D4F8A61C2B7E519
    assert not tops & {value >> 24 for word in set(words) for value in (word, word ^ mask)}


@pytest.mark.parametrize("room", [None, 8, 100])
def test_a_hot_value_that_comes_late_among_10000_is_first_and_within_the_bound(daemon, spray, room):
    tally = spray("late", 30, env=daemon.env | ({"SHMPROF_VALUES": room} if room else {}))
    (site,) = sites_in(daemon.snapshot(), "site0")
    assert site.values[0][0] == "f0"
    assert site.total == sum(tally.values())
    assert 0 < site.error <= site.total // (room or 24)
    found = Counter(dict(site.values))
    assert len(found) == (room or 24)
    assert all(found[name] <= true <= found[name] + site.error for name, true in tally.items())


def test_evictions_are_said_and_leave_the_site_s_total_in_the_profile(daemon, spray):
    tally = spray("late", 30, env=daemon.env)
    (site,) = sites_in(daemon.snapshot(), "site0")
    shown = shmprof("show", "--function", "site0", env=daemon.env).stdout
    assert f"each count may be up to {site.error} higher" in shown
    assert f"{site.values[0][1]}  f0\n" in shown
    listed = json.loads(shmprof("show", "--json", "--function", "site0", env=daemon.env).stdout)
    (as_json,) = listed["series"][0]["functions"][0]["sites"]
    assert (as_json["error"], as_json["values"][0]["value"]) == (site.error, "f0")

    said = shmprof("export", "--strict", "--format", "profdata", "-o", "out", env=daemon.env).stderr
    assert "1 value site saw more values" in said
    text = run(LLVM_PROFDATA, "show", "--ic-targets", "--text", "--function=site0", "out").stdout
    pairs = [line.split(":") for line in text.splitlines() if ":" in line[1:-1]]
    assert (pairs[0][0], sum(int(count) for _, count in pairs)) == ("f0", sum(tally.values()))


@pytest.mark.parametrize("distinct", [5, TARGETS])
def test_eight_threads_on_one_site_corrupt_nothing(daemon, spray, distinct):
    tally = spray("threads", 8, distinct, 400_000, env=daemon.env)
    (site,) = sites_in(daemon.snapshot(), "site0")
    assert site.values[0][0] == "f0"
    assert len(dict(site.values)) == len(site.values) <= min(distinct, 24)
    # A thread that races an eviction can put one call under the next value.
    slack = 8 if distinct > 24 else 0
    assert all(0 < count <= tally[name] + slack for name, count in site.values)
    assert sum(tally.values()) // 8 <= site.total <= sum(tally.values())


def test_attaching_beside_threads_loses_no_value_and_invents_none(daemon, spray):
    for _ in range(20):
        tally = spray("threads", -3, 6, 1000, daemon.socket)
        found = Counter()
        for functions in list_functions(daemon.snapshot()):  # before the switch, and after it
            for name in ("site0", "site1", "site2"):
                for site in functions.sites(functions.names.index(name)):
                    found.update(dict(site.values))
        assert found == +Counter(tally)
        daemon.forget()


def test_an_allocator_is_profiled_from_before_constructors_with_no_memory_taken(daemon, build):
    program = build("allocator", "allocator.c", "-O1", mode="--pgo")
    forbidden = call_numbers("mmap", "brk", "mremap")
    env = daemon.env | {"SHMPROF_VALUES": 2}
    small, large = map(int, run(program, forbidden, env=env, status=-signal.SIGKILL).stdout.split())
    assert small > 900
    assert daemon.targets("allocate") == [("take_small", small), ("take_large", large)]


@pytest.mark.parametrize("room", [1, 24, 255])
def test_the_region_size_includes_the_table(start, build, room):
    """A table is a multiple of 64 KB, so it takes many sites for the room to show."""
    Path("sites.c").write_text("void many(void (*f)(void)) {" + "f();" * 200 + "}")
    driver = build.driver("-O2", Path("sites.c").absolute(), mode="--pgo")
    env = {"SHMPROF_VALUES": room}
    process = start(driver, env=env).do("thread", "hot 9")
    assert process("size") == int(shmprof("size", driver, env=env).stdout)
    assert process("size") == int(shmprof("size", "--values", room, driver).stdout)
    by_default = start(driver)("size")
    assert (process("size") < by_default, process("size") > by_default) == (room < 24, room > 24)
    Path("region").touch()
    os.truncate("region", process("size"))
    process.do("attach_memory region", "hot 1").kill()
    assert sites_in(merge([load("region")]), "dispatch")[0].values == [("handler", 10)]


@pytest.mark.parametrize("wrong", ["0", "256", "many", "-1", "8 "])
def test_a_number_of_values_that_makes_no_sense_is_ignored_and_logged(daemon, driver, wrong):
    env = daemon.env | {"SHMPROF_VALUES": wrong, "SHMPROF_LOG": "stderr"}
    assert "a number from 1 to 255" in run(driver, "hot 90,cold 10", env=env).stderr
    assert daemon.targets() == NINETY_TO_TEN


@pytest.mark.parametrize(
    "flags", [["-static"], ["-no-pie"], ["-flto", "-fuse-ld=lld"], ["-fuse-ld=mold"]], ids=str
)
@pytest.mark.breadth
def test_targets_resolve_however_the_program_is_linked(daemon, build, flags):
    run(build.driver(*flags, mode="--pgo", compiler=CLANG), "hot 90,cold 10", env=daemon.env)
    assert daemon.targets() == NINETY_TO_TEN
