"""`shmprof cargo`"""

import os
import re

import pytest

from shmprof.protocol.toolchains import RUSTC
from tests.support.commands import run, shmprof
from tests.support.conda import programs_of
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.maps import blob_ids, digests_in
from tests.support.python import write
from tests.support.rust import copy_workspace
from tests.support.stock import counters_in, export_lcov, export_profdata, read_lcov, run_stock

STOCK_FLAGS = {"--coverage": "-Cinstrument-coverage", "--pgo": "-Cprofile-generate"}


@pytest.fixture
def workspace(here):
    (here / "with space").mkdir()
    return copy_workspace(here / "with space")


@pytest.mark.parametrize("mode", STOCK_FLAGS)
@pytest.mark.breadth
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


@pytest.mark.wide
@pytest.mark.parametrize("threads", [[], ["--threads"]], ids=["plain", "threads"])
@pytest.mark.parametrize("mode", STOCK_FLAGS)
@pytest.mark.parametrize("release", RUSTC.tested)
def test_each_tested_rust_gives_the_stock_counts(daemon, monkeypatch, release, mode, threads):
    monkeypatch.setenv("PATH", str(programs_of(f"rust={release}")), prepend=":")
    llvm = re.search(r"LLVM version: (\d+)", run("rustc", "-vV").stdout)[1]
    tool = f"llvm-profdata-{llvm}"
    write("Cargo.toml", '[package]\nname = "thirds"\nversion = "0.1.0"\n')
    source = """
        fn third(n: u64) -> u64 {
            if n % 3 == 0 { n / 3 } else { n }
        }
        fn main() {
            println!("{}", (0..50).map(third).sum::<u64>());
        }
    """
    write("src/main.rs", source)
    assert "shmprof" not in shmprof("cargo", mode, *threads, "build").stderr.replace(
        os.getcwd(), ""
    )
    output, profiles = run_stock("target/debug/thirds", directory=".")
    assert run("target/debug/thirds", env=daemon.env).stdout == output
    ours = export_profdata("ours", "--strict", env=daemon.env)
    assert counters_in(ours, tool=tool) == counters_in(*profiles, tool=tool)
    if mode == "--coverage":
        assert export_lcov(env=daemon.env)[0]["main.rs"]["DA"][2] == 50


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


@pytest.mark.wide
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


@pytest.mark.parametrize("linker", ["bfd", "gold"])
@pytest.mark.wide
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


@pytest.fixture
def crate_with_c():
    """`app` calls C through `native`, in its build script too."""
    write("Cargo.toml", '[workspace]\nmembers = ["app", "native"]\nresolver = "2"')
    write("native/Cargo.toml", '[package]\nname = "native"\nedition = "2021"')
    write("native/half.c", "int fork(); int half(int n) { return n < 0 ? fork() : n / 2; }")
    write("native/src/lib.rs", 'extern "C" { pub fn half(n: i32) -> i32; }')
    write(
        "native/build.rs",
        """
        fn main() {
            let script = "$CC -fPIC -c half.c -o $OUT_DIR/half.o; cd $OUT_DIR; ar rc libhalf.a *.o";
            std::process::Command::new("sh").args(["-c", script]).status().unwrap();
            println!("cargo:rustc-link-search=native={}", std::env::var("OUT_DIR").unwrap());
            println!("cargo:rustc-link-lib=static=half");
        }
        """,
    )
    uses = 'dependencies]\nnative = { path = "../native" }\n'
    write("app/Cargo.toml", f'[package]\nname = "app"\nedition = "2021"\n[{uses}[build-{uses}')
    for path in ("app/build.rs", "app/src/main.rs"):
        write(path, "fn main() { assert_eq!(unsafe { native::half(native::half(8)) }, 2); }")


@pytest.mark.wide
@pytest.mark.parametrize(
    ("options", "flags"),
    [
        (["--coverage"], ""),
        *(
            pytest.param(options, flags, marks=pytest.mark.wide)
            for options, flags in [
                ([], ""),
                (["--coverage", "--threads"], ""),
                (["--coverage"], "-Ctarget-feature=+crt-static"),
                (["--coverage"], "-Clink-arg=-fuse-ld=bfd"),
                (["--coverage"], "-Clink-arg=-fuse-ld=gold"),
                (["--coverage"], "-Clink-arg=-fuse-ld=mold"),
            ]
        ),
    ],
    ids=str,
)
def test_c_that_a_build_script_compiles_with_gcc_counts_too(daemon, crate_with_c, options, flags):
    compiler = " ".join(["shmprof", "cc", "--coverage", *options[1:], Gcc(MAIN_GCC).cc])
    shmprof("cargo", *options, "build", env={"CC": compiler, "RUSTFLAGS": flags})
    run("target/debug/app", env=daemon.env)
    sources = ["native/half.c", *["app/src/main.rs"] * bool(options)]
    assert (daemon.calls()["half"], digests_in(daemon.snapshot())) == (2, blob_ids(*sources))
