"""`shmprof cargo`"""

import os

import pytest

from tests.support.commands import run, shmprof
from tests.support.rust import copy_workspace
from tests.support.stock import counters_in, export_lcov, export_profdata, read_lcov, run_stock

STOCK_FLAGS = {"--coverage": "-Cinstrument-coverage", "--pgo": "-Cprofile-generate"}


@pytest.fixture
def workspace(here):
    (here / "with space").mkdir()
    return copy_workspace(here / "with space")


@pytest.mark.parametrize("mode", STOCK_FLAGS)
def test_a_rust_program_gives_the_stock_counts(start_daemon, workspace, backing, mode):
    daemon = start_daemon(backing=backing)
    # One source for both, so that the names of the functions are the same.
    (workspace / "single.rs").write_text(
        (workspace / "server/src/main.rs").read_text()
        + "mod common { pub fn respond(n: u64) -> u64 { if n % 3 == 0 { n / 3 } else { n } } }"
    )
    rustc = ["rustc", "--crate-name", "single", "-O", STOCK_FLAGS[mode], "single.rs"]
    run(*rustc, cwd=workspace)
    output, profiles = run_stock(workspace / "single", directory=".")
    run("shmprof-rustc", *rustc, cwd=workspace)
    assert run(workspace / "single", env=daemon.env).stdout == output
    assert counters_in(export_profdata("ours", env=daemon.env)) == counters_in(*profiles)


def test_a_binary_that_never_ran_shows_at_zero_and_dependencies_are_left_out(workspace):
    shmprof("cargo", "--coverage", "build", cwd=workspace)
    shmprof("run", "--", "shmprof", "cargo", "--coverage", "test", "--test", "start", cwd=workspace)
    lcov = ["export", "--format", "lcov", "-o", "-", "shmprof.snapshot"]

    def covered(*options):
        files = read_lcov(shmprof(*lcov, *options, cwd=workspace).stdout)
        return {
            os.path.relpath(path, workspace): max(file["DA"].values())
            for path, file in files.items()
        }

    ran = {"server/src/main.rs": 50, "server/tests/start.rs": 1, "common/src/lib.rs": 50}
    assert covered() == ran
    assert covered("--binary", "target/debug/tool") == ran | {"tool/src/main.rs": 0}
    assert not list(workspace.rglob("*.profraw"))


def test_a_change_of_mode_rebuilds_and_pgo_covers_dependencies(daemon, workspace):
    def attached_functions(*command):
        daemon.forget()
        run(*command, "build", cwd=workspace, env=daemon.env)
        assert daemon.calls() == {}, "a build script attached"
        run(workspace / "target/debug/server", env=daemon.env)
        return "".join(daemon.calls())

    assert attached_functions("cargo") == ""
    assert "outside_helper" in attached_functions("shmprof", "cargo", "--pgo")
    coverage = attached_functions("shmprof", "cargo", "--coverage")
    assert ("respond" in coverage, "outside_helper" in coverage) == (True, False)
    assert attached_functions("cargo") == ""


@pytest.mark.parametrize("linker", ["bfd", pytest.param("gold", marks=pytest.mark.wide)])
def test_the_projects_own_flags_are_kept(daemon, workspace, linker):
    (workspace / ".cargo").mkdir()
    (workspace / ".cargo/config.toml").write_text(
        f'[build]\nrustflags = ["--cfg", "from_config", "-Clink-arg=-fuse-ld={linker}"]\n'
        "[profile.release]\nlto = true\n"
    )
    shmprof("cargo", "--coverage", "build", "--release", "-p", "server", cwd=workspace)
    assert run(workspace / "target/release/server", env=daemon.env).stdout.endswith("true\n")
    assert export_lcov(env=daemon.env)[0]["lib.rs"]["DA"][5] == 50


def test_without_a_mode_the_users_own_flags_are_linked(daemon, workspace):
    env = {"RUSTFLAGS": "-C instrument-coverage"}
    shmprof("cargo", "build", "-p", "tool", cwd=workspace, env=env)
    run(workspace / "target/debug/tool", env=daemon.env)
    assert [series.source.name for series in daemon.snapshot().series] == ["tool"]
