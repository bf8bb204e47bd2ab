"""Our build against `go build -cover -covermode=atomic`, for the same work."""

import os
import re
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from tests.support.commands import run, shmprof
from tests.support.go import Go, copy_program, cover_directory, exported
from tests.support.processes import calls_in


def stock_profile(go, start, program, *commands):
    """What the stock build has counted when it has answered the last command."""
    name = f"stock-{len(os.listdir())}"
    Path(name).mkdir()
    start(program).do(*commands, f"write {name}")
    return go.profile_in(name)


def of_shop(profile):
    return [line for line in profile.splitlines() if "/shop/" in line]


def test_a_profile_equals_stock_live_after_a_kill_and_over_several_runs(go, built, daemon, start):
    program = start(built.ours, env=daemon.env).do("work 100")
    expected = of_shop(stock_profile(go, start, built.stock, "work 100"))
    assert len(expected) > 15
    assert of_shop(exported(env=daemon.env)) == expected
    program.kill()
    daemon.wait_for_folds()
    assert of_shop(exported(env=daemon.env)) == expected

    daemon.forget()
    stock = cover_directory("stock")
    for commands, status in ("work 7\nloop 0\n", 0), ("work 2\nexit 3\n", 3):
        result = run(built.ours, input=commands, env=daemon.env, status=status)
        assert result.stderr == ""
        run(built.stock, input=commands, env=stock, status=status)
    Path("cover.out").write_text(exported(env=daemon.env))
    assert Path("cover.out").read_text() == go.profile_in("stock")
    listed = go.stock("tool", "cover", f"-func={Path('cover.out').absolute()}", cwd=built.source)
    assert re.search(r"price\s+100.0%\n.*refund\s+0.0%", listed.stdout)


@pytest.mark.parametrize("is_attached", [False, True])
def test_the_stock_runtime_writes_and_clears_what_it_would_without_us(
    go, built, daemon, is_attached
):
    results = []
    for name, program in ("ours", built.ours), ("stock", built.stock):
        Path(f"{name}-early").mkdir()
        env = cover_directory(name) | (daemon.env if is_attached else {})
        commands = f"work 9\nwrite {name}-early\nclear\nwork 4\nexit 5\n"
        result = run(program, input=commands, env=env, status=5)
        results.append([result.stdout, result.stderr, *map(go.profile_in, [name, f"{name}-early"])])
    assert results[0] == results[1]
    if is_attached:
        assert daemon.calls()["shop.price"] == 1 + 9 + 4


def test_unattached_and_without_a_directory_it_warns_as_stock_does(built):
    assert run(built.ours).stderr == run(built.stock).stderr != ""


def test_a_panic_keeps_its_status_its_lines_and_the_counts(built, daemon):
    ours = run(built.ours, input="work 5\npanic\n", env=daemon.env, status=2)
    stock = run(built.stock, input="work 5\npanic\n", env=cover_directory("stock"), status=2)
    places = [re.findall(r"main\.go:\d+", one.stderr) for one in (ours, stock)]
    assert places[0] == places[1] != []
    assert daemon.calls()["shop.price"] == 6


def test_a_count_goes_on_beyond_32_bits(driver, start, here):
    """The region is a file here, so a counter can be put just below the limit."""
    with open("region", "w+b") as file:
        file.truncate(int(shmprof("size", driver).stdout))
        env = {"SHMPROF_REGION_FD": file.fileno()}
        program = start(driver, env=env, pass_fds=[file.fileno()])
        assert program("loop 987654") == 987654 // 2
        at = file.read().index((987654).to_bytes(8, "little"))
        os.pwrite(file.fileno(), (2**32 - 2).to_bytes(8, "little"), at)
        program("loop 10")
    assert f" 1 {2**32 + 8}\n" in exported("region")


@pytest.mark.wide
def test_go_test_counts_every_time_and_writes_the_stock_profile(go, built, here):
    arguments = ["-vet=off", "./..."]
    stock = ["test", "-covermode=atomic", "-coverpkg=./...", f"-coverprofile={here}/stock.out"]
    go.stock(*stock, *arguments, cwd=built.source)
    go.ours("test", f"-coverprofile={here}/ours.out", *arguments, cwd=built.source)

    def ran(name):
        return sorted(line for line in Path(name).read_text().splitlines() if line[-2:] != " 0")

    assert ran("ours.out") == ran("stock.out")
    for _ in range(2):
        command = ["run", "-o", here / "counts", "--", "shmprof", "go", "test", *arguments]
        shmprof(*command, cwd=built.source, env=go.env)
        calls = calls_in(load("counts"))
        assert (calls["shop.Loop"], calls["shop.Work"], calls["obey"]) == (2, 1, 1)


@pytest.mark.wide
@pytest.mark.parametrize(
    "flags",
    [
        ["-trimpath", "-buildmode=pie", "-ldflags=-s -w"],
        ["-gcflags", "example.com/...=-N -l", "-coverpkg=.,./shop,bufio,runtime/coverage"],
    ],
)
def test_other_kinds_of_build_equal_stock(daemon, here, flags):
    go, source = Go(), copy_program(here / "it's a source")
    ours, stock = go.build_both(source, here, *flags)
    run(ours, input="work 20\n", env=daemon.env)
    run(stock, input="work 20\n", env=cover_directory("counts"))
    assert of_shop(exported(env=daemon.env)) == of_shop(go.profile_in("counts")) != []
    assert "shop/shop.go" in shmprof("report", cwd=source, env=daemon.env).stdout
    assert (os.fsencode(source) in ours.read_bytes()) == ("-trimpath" not in flags)
