"""What `pull` selects and gives, and what it does with a store that is not in order."""

import datetime
import json
import shutil
import sys
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from shmprof.protocol.source import Selector
from tests.support.commands import PROGRAMS, error_of, run, shmprof
from tests.support.compilers import CLANG, LLVM_PROFDATA
from tests.support.fleet import objects_in, pulled, push
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import calls_in, loss_kinds
from tests.support.python import assert_as_marked, lines_of, samples_in, write
from tests.support.stock import contents_of, export_lcov, export_profdata, optimised, run_stock

ODD = "../Ünï/'%41 \\\"*?#\x1b[2J"


def pull(*options, output="out"):
    shmprof("pull", "--from", "store", *options, "-o", output)
    return load(output)


def failure(*options):
    result = shmprof("pull", "--from", "store", *options, "-o", "failed", status=1)
    assert not Path("failed").exists()
    return result.stderr


def test_a_pull_of_pushes_from_two_hosts_is_the_stock_profile(start_daemon, start, build, here):
    commands = ["hot 90", "cold 10", "work 5", "hot 7"]
    for host in ("a", "b"):
        daemon = start_daemon(host)
        server = start(build.driver("-O2", mode="--pgo"), env=daemon.env)
        for command in commands:
            server.do(command)
            push(daemon, host=host)
        server.finish()
        push(daemon, host=host)
        stock = build.driver("-O2", mode="--pgo", stock=True)
        _, files = run_stock(stock, input="\n".join([*commands, ""]), directory=here)
    run(LLVM_PROFDATA, "merge", *files, "-o", "stock.profdata")
    assert pull().started_at is None
    profile = export_profdata("ours.profdata", "--strict", "out")
    assert contents_of(profile) == contents_of("stock.profdata")
    flags = shmprof("flags", "cflags").stdout.split()
    ours, stock = (
        optimised(CLANG, one, PROGRAMS / "driver.c", *flags) for one in (profile, "stock.profdata")
    )
    assert (ours, "function_entry_count" in ours) == (stock, True)


def test_lines_around_forks_come_out_as_they_do_on_the_host(daemon, start):
    server = start(env=daemon.env)
    for _ in range(2):
        server.do("setup", "children 3 work 2")
        push(daemon)
    pull()
    assert export_lcov("out") == export_lcov(env=daemon.env)


@pytest.mark.unforked  # so that the two exports hash their strings differently
def test_gccs_files_come_out_as_they_do_on_the_host(daemon, build):
    program = build.driver("-O1", mode="--pgo", compiler=Gcc(MAIN_GCC).cc)
    for commands in ("setup,cold 3,hot 9", "hot 5,work 2", "work 1"):  # in different orders
        run(program, commands, env=daemon.env)
        push(daemon)
    pull()
    shmprof("export", "--format", "gcda", "--strict", "-o", "pulled", "out")
    shmprof("export", "--format", "gcda", "-o", "local", env=daemon.env)
    (ours,), (local,) = (Path(top).rglob("*.gcda") for top in ("pulled", "local"))
    assert ours.read_bytes() == local.read_bytes()


def test_python_lines_and_named_counters_add_up_and_divide_by_period(daemon, start):
    script = write(
        "app.py",
        """
        import sys, shmprof.client as client
        client.attach(source=["."], counts=True)
        seconds = client.Counter("busy_seconds")
        for line in sys.stdin:
            seconds.inc(0.75)  # 3
            print(0, flush=True)
        """,
    )
    server = start(sys.executable, script, env=daemon.env)
    for _ in range(3):
        server("go")
        push(daemon)
    whole = pull()
    assert_as_marked(whole, script)
    assert samples_in(whole) == {"busy_seconds_total": 2.25}
    last = pull("--since", f"@{whole.taken_at}")
    assert samples_in(last) == {"busy_seconds_total": 0.75}
    assert lines_of(last)[0]["app.py"].lines[5] == 1


def test_it_selects_by_name_label_build_and_host(daemon, build):
    for host, name, labels, amount in [
        ("a", "web", "env=prod,pod=1", 1),
        ("b", "web", "env=prod,pod=2", 10),
        ("b", "web", "env=test,pod=3", 100),
        (ODD.replace("\x1b", ""), ODD, "env=prod", 1000),
    ]:
        env = daemon.env | {"SHMPROF_NAME": name, "SHMPROF_LABELS": labels}
        run(build.driver(), f"work {amount}", env=env)
        push(daemon, host=host)
    run(build.sample(), env=daemon.env)
    push(daemon)
    for options, total in [
        (["--name", "web"], 111),
        (["--name", ODD, "--host", ODD.replace("\x1b", "")], 1000),
        (["--host", "a", "--host", "b", "--label", "env=prod"], 11),
    ]:
        assert calls_in(pull(*options))["handler"] == total
    merged = pull("--name", "web", "--without", "pod")
    assert [(str(one.source), one.runs) for one in merged.series] == [
        ("web{env=prod}", 2),
        ("web{env=test}", 1),
    ]
    calls = calls_in(pulled(selector=Selector(build=merged.series[0].layout.build[:8])))
    assert (calls["handler"], "collatz_steps" in calls) == (1111, False)
    assert all(len(path.parts) == 6 and str(path).isascii() for path in objects_in())
    assert "no counts in" in failure("--name", "we")


def test_periods_that_meet_add_up_and_whole_pulls_subtract(daemon, start):
    server = start(env=daemon.env).do("work 1")
    push(daemon)
    first = pull(output="first")
    server.do("work 10")
    push(daemon)
    cut = pull(output="both").taken_at
    zone = datetime.timezone(datetime.timedelta(hours=-11))
    moment = datetime.datetime.fromtimestamp(round(cut, 3), zone).isoformat()
    late, early = pull("--since", moment, output="late"), pull("--until", f"@{cut}", output="early")
    assert (calls_in(early)["handler"], calls_in(late)["handler"]) == (1, 10)
    assert (early.started_at, late.started_at) == (None, first.taken_at)
    assert calls_in(pull("--since", "1h"))["handler"] == 11

    shmprof("merge", "-o", "sum", "early", "late")
    assert (calls_in(load("sum"))["handler"], load("sum").losses) == (11, ())
    shmprof("subtract", "-o", "difference", "both", "first")
    assert (calls_in(load("difference"))["handler"], load("difference").losses) == (10, ())
    assert "counts twice" in shmprof("merge", "-o", "sum", "first", "both").stderr


def test_every_object_that_cannot_be_read_is_named(daemon, start):
    server = start(env=daemon.env)
    for amount in (1, 10, 100, 1000, 10000):
        server.do(f"work {amount}")
        push(daemon)
    good, short, flipped, newer, empty = objects_in()
    short.write_bytes(short.read_bytes()[:-9])
    flipped.write_bytes(flipped.read_bytes().replace(b"driver", b"drivel"))
    newer.write_bytes(newer.read_bytes().replace(b"SHMPROFD\1", b"SHMPROFD\3"))
    empty.write_bytes(b"")
    copy = shutil.copy(good, good.with_name(good.name.replace("_host_", "_twin_")))
    backup = shutil.copy(good, f"{good}.bak")
    for folder in good.parents[:3]:
        (folder / ".DS_Store").touch()
    said = failure().splitlines()
    for path, reason in [
        (short, "cut short"),
        (flipped, "checksum"),
        (newer, "version 3"),
        (empty, "cut short"),
        (copy, "is a copy of"),
        (backup, "not that of a delta"),
    ]:
        assert any(f"{path}: " in line and reason in line for line in said), said
    assert "6 of 7 objects" in said[-1]
    rest = pull("--skip-unreadable")
    assert (calls_in(rest)["handler"], loss_kinds(rest), rest.losses[0].times) == (1, ["unread"], 6)
    error = shmprof("export", "--format", "profdata", "--strict", "-o", "x", "out", status=1)
    assert "driver: " in error.stderr and "v1/deltas/" in error.stderr


def test_a_damaged_manifest_is_named_and_the_next_push_mends_it(daemon, start):
    server = start(env=daemon.env).do("work 1")
    push(daemon)
    (manifest,) = objects_in(kind="manifests")
    manifest.write_bytes(manifest.read_bytes()[:-1])
    assert f"v1/manifests/{manifest.name} cannot be read" in failure()
    manifest.unlink()
    assert "it is missing" in failure()
    server.do("work 1")
    push(daemon)
    assert calls_in(pulled())["handler"] == 2


def test_a_place_that_is_no_store_or_a_newer_one_is_refused(daemon):
    assert "No such file or directory" in failure()
    assert not Path("store").exists()
    Path("store").mkdir()
    assert "nothing has been pushed" in failure()
    Path("store/shmprof-store.json").write_text(json.dumps({"version": 2}))
    assert "has version 2" in failure()
    assert "has version 2" in error_of("push", "--to", "store", "--every", 9, env=daemon.env)
    Path("store/shmprof-store.json").write_text("{")
    assert "is damaged" in failure()
    Path("file").touch()
    assert "File exists" in error_of("push", "--to", "file", env=daemon.env)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--from s3://key:hunter2@bucket/x", "no password"),
        ("--from az://container/x?sig=hunter2", "no password"),
        ("--from https://example.invalid/x?sig=hunter2", "no stores of the kind https"),
        ("--from s3:/bucket", "must have a bucket"),
        ("--from s3:bucket", "must have a bucket"),
        ("--from file://", "three slashes"),
        ("--from file:///caf%e9", "not UTF-8"),
        ("--from store --since 01/02/2026", "give a time such as"),
        ("--from store --since 1d --until 2d", "must be before"),
    ],
)
def test_wrong_usage_says_why_and_repeats_no_secret(network, options, message):
    said = network.shmprof("pull", *options.split(), "-o", "out", status=2).stderr
    assert (message in " ".join(said.split()), "hunter2" in said) == (True, False)


def test_without_the_extra_it_says_how_to_install_it():
    script = "import sys; sys.modules['obstore'] = None; from shmprof.cli.main import main"
    for words in (["push", "--to", "store"], ["pull", "--from", "store", "-o", "out"]):
        result = run(sys.executable, "-c", f"{script}; sys.exit(main())", *words, status=1)
        assert "needs obstore. Install shmprof with its extra `fleet`" in result.stderr
