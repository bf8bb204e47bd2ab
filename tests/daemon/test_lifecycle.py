"""Starting, stopping, and the config file."""

import codecs
import os
import signal
import stat
from pathlib import Path

import pytest

from shmprof.daemon.config import Config, load_config
from shmprof.protocol.errors import ShmprofError
from tests.support.commands import ROOT, error_of, run, shmprof
from tests.support.processes import Daemon

pytestmark = pytest.mark.unforked

SAMPLE = ROOT / "deploy/shmprof.toml"


def test_a_second_daemon_is_refused_and_the_first_is_untouched(daemon, build):
    assert "already listening" in error_of(*daemon.arguments)
    assert "another daemon is using" in error_of(
        "daemon", "--socket", "other", "--state-dir", daemon.state
    )
    run(build.driver(), "work 1", env=daemon.env)
    assert daemon.calls()["handler"] == 1


def test_a_stale_socket_is_replaced_and_a_live_one_removed_at_the_end(daemon):
    daemon.kill()
    assert os.path.exists(daemon.socket)
    assert daemon.start().stop(signal.SIGINT) == 0
    assert not os.path.exists(daemon.socket)


def test_a_path_that_is_no_socket_is_left_alone():
    Path("notes").write_text("mine")
    assert "not a socket" in error_of("daemon", "--socket", "notes")
    assert "longer than 107" in error_of("daemon", "--socket", "s" * 200)
    assert (os.listdir(), Path("notes").read_text()) == (["notes"], "mine")


def test_with_no_options_daemon_and_readers_meet_in_the_runtime_directory(here, build):
    daemon = Daemon(here / "unused")
    daemon.arguments = ["daemon"]
    with daemon:
        run(build.driver(), "attach,work 2")
        assert "handler" in shmprof("show").stdout
    assert (here / "state-home/shmprof/totals.db").exists()


@pytest.mark.parametrize("umask", [0, 0o277])
@pytest.mark.breadth
def test_state_and_regions_are_private_whatever_the_umask(here, start, backing, umask):
    daemon = Daemon(here / "daemon", backing=backing).start(umask=umask)
    try:
        start(env=daemon.env).do("work 1")
        files = [daemon.state, *daemon.state.rglob("*"), *daemon.shared_memory()]
        assert sum("shmprof-region" in path.name for path in files) == (backing != "memfd")
        assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o700, 0o600}
        assert stat.S_IMODE(os.stat(daemon.socket).st_mode) == 0o666
    finally:
        daemon.__exit__()


def test_a_state_directory_that_others_can_write_to_is_refused():
    os.mkdir("state")
    os.chmod("state", 0o777)
    assert "other users can write" in error_of("daemon", "--socket", "s", "--state-dir", "state")


def test_the_sample_config_states_the_defaults():
    settings = [
        line.removeprefix("#") for line in SAMPLE.read_text().splitlines() if line[:2] != "# "
    ]
    Path("all.toml").write_text("\n".join(line for line in settings if "(example)" not in line))
    assert load_config("all.toml") == load_config(str(SAMPLE)) == Config()
    assert "series_per_user" in Path("all.toml").read_text()


TEXT = 'backing = "file"\n[limits]\nregion_size = "2 MiB"\n[retention]\nage = "36h"\n'


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-16"),
        f"# caf\xe9\n{TEXT}".encode("latin-1"),
        TEXT.replace("region_size", "region-size").replace('"2 MiB"', "2097152").encode(),
    ],
    ids=["clean", "windows", "utf-16", "latin-1", "dashes"],
)
def test_a_config_means_the_same_however_it_is_saved(data):
    Path("config").write_bytes(data)
    config = load_config("config")
    assert (config.backing, config.limits.region_size, config.retention.age) == (
        "file",
        2 << 20,
        129600,
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[limits]\nregion_sise = 1", "did you mean limits.region_size"),
        ('[limits]\nregion_size = "lots"', "limits.region_size must be above zero"),
        ("[limits]\nlabels = 0", "whole number"),
        ("[retention]\nage = true", "retention.age must"),
        ('[access]\nadmin_group = "no-such-group"', "not a group on this machine"),
        ('backing = "disk"', "one of memfd, shm, file"),
        ("limits = 3", "must be a table"),
        ("backing = file", "line 1"),
        ('[retention]\nage = "1M"', 'retention.age is ambiguous.*"1 min" or "1 mo"'),
        ('[retention]\nage = "3 fortnights"', 'unknown unit "fortnights": use s, min'),
        ('[retention]\nage = "1,5 h"', "a time such as"),
        ('[retention]\nage = "1 000 s"', "a time such as"),
        ('[retention]\nage = "0 d"', "retention.age must be above zero"),
        ('[retention]\nsize = "9999999999 TB"', "retention.size is too large"),
        ('state_dir = "~no-such-user/st"', "state_dir starts with ~no-such-user"),
        ('state_dir = "$NO_SUCH_VARIABLE/st"', "stands for nothing here"),
        (f'socket = "{108 * "s"}"', "socket must be a path of at most 107"),
    ],
)
def test_a_bad_setting_is_named(text, words):
    Path("config").write_text(text + "\n")
    with pytest.raises(ShmprofError, match=words):
        load_config("config")


@pytest.mark.parametrize(
    ("setting", "text", "value"),
    [
        ("age", "90 days", 90 * 24 * 3600),
        ("age", "2w", 14 * 24 * 3600),
        ("age", "6 Months", 180 * 24 * 3600),
        ("age", "1h 30m", 5400),
        ("age", "5 MIN", 300),
        ("size", "32Gi", 32 * 2**30),
        ("size", "1M", 2**20),
        ("size", "1.5 GB", 1_500_000_000),
    ],
)
def test_times_and_sizes_are_read_as_people_write_them(setting, text, value):
    Path("config").write_text(f'retention.{setting} = "{text}"')
    assert getattr(load_config("config").retention, setting) == value


def test_the_time_between_checkpoints_is_never_meant_in_months():
    Path("config").write_text('checkpoint_every = "5M"')
    assert load_config("config").checkpoint_every == 300


@pytest.mark.parametrize("start", ["~", "$HOME", "${HOME}"])
def test_a_path_may_start_at_home_unless_state_is_already_under_that_name(monkeypatch, start):
    monkeypatch.setenv("HOME", "/home/somebody")
    Path("config").write_text(f'state_dir = "{start}/st"')
    assert load_config("config").state_dir == "/home/somebody/st"
    Path(start, "st").mkdir(parents=True)
    assert load_config("config").state_dir == f"{start}/st"


def test_check_reads_the_config_and_leaves_the_running_daemon_alone(daemon):
    Path("config").write_text(f'socket = "{daemon.socket}"\nstate_dir = "new"\n')
    assert "config is a valid" in shmprof("daemon", "--check", "--config", "config").stdout
    assert (sorted(os.listdir()), daemon.ps().processes) == (["config", "daemon"], [])
    Path("config").write_text('baking = "file"')
    assert "did you mean backing" in error_of("daemon", "--check", "--config", "config")
    assert "No file is named" in shmprof("daemon", "--check").stdout


def test_a_bad_config_stops_the_daemon_before_it_creates_anything():
    assert "cannot read missing" in error_of("daemon", "--socket", "s", "--config", "missing")
    assert os.listdir() == []
