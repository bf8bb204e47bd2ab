"""The reference pages: their commands, and the files to which they leave the details."""

import dataclasses
import re
import sys
from pathlib import Path

import pytest

from shmprof.daemon import config
from shmprof.daemon.serving.answering import OPERATIONS
from shmprof.daemon.state import migrations
from shmprof.fleet.keys import LAYOUT_VERSION
from shmprof.profile import encoding, snapshot_file
from shmprof.profile.frame import Frame
from shmprof.protocol import manifest, messages, packed_map, region
from tests.support.commands import ROOT, run, shmprof
from tests.support.fleet import duckdb_rows, push
from tests.support.guides import blocks

PAGES = {name: (ROOT / f"docs/{name}.md").read_text() for name in ("protocol", "store")}
WITH_SHMPROF = f"export PATH={Path(sys.executable).parent}:$PATH\n"


def test_a_daemon_that_is_started_as_shown_keeps_counts_and_exits_with_zero(build):
    start = blocks("docs/daemon.md", "sh")[0]
    use = f"{build.driver()} 'work 1234'; shmprof show; kill $!; wait $!"
    script = f"{WITH_SHMPROF}trap 'kill $! 2>/dev/null || true' EXIT\n{start}{use}"
    assert re.search(r"1234 +handler\b", run("bash", "-ec", script).stdout)
    made = {path.name for path in Path("shmprof.sock.state").iterdir()}
    assert {"totals.db", "regions"} <= made <= set(re.findall(r"`([\w.-]+)/?`", PAGES["protocol"]))


def test_the_query_that_is_shown_lists_the_hottest_functions(daemon, build):
    run(build.driver(), "work 1234", env=daemon.env | {"SHMPROF_NAME": "web"})
    push(daemon)
    run("bash", "-ec", WITH_SHMPROF + "".join(blocks("docs/store.md", "sh")))
    rows = duckdb_rows(Path("hottest.sql").read_text())
    assert {title: int(total) for title, _, _, total in rows}["handler"] == 1234


def test_the_export_that_is_shown_gives_what_the_command_does(build):
    shmprof("run", "--", build.driver(), "work 1234")
    shmprof("export", "--format", "profdata", "-o", "command.profdata")
    (example,) = blocks("docs/interface.md", "python")
    run(sys.executable, "-c", f"{example}open('example.profdata', 'wb').write(data)")
    assert Path("example.profdata").read_bytes() == Path("command.profdata").read_bytes()


@pytest.mark.parametrize(
    ("title", "newest"),
    [
        ("Messages", messages.PROTOCOL_VERSION),
        ("Regions", region.REGION_VERSION_WITH_BUNDLES),
        ("Manifests", manifest.MANIFEST_VERSION),
        ("Maps", packed_map.MAP_VERSION),
        ("Snapshot files", snapshot_file.SNAPSHOT_VERSION),
        ("The state directory", len(migrations.TOTALS)),
        ("The store", LAYOUT_VERSION),
    ],
)
def test_the_table_of_formats_has_the_newest_version(title, newest):
    (versions,) = re.findall(rf"(?m)^\| {title} \| (.*?) \|", PAGES["protocol"])
    assert max(map(int, re.findall(r"\d+", versions))) == newest


def defined_in(module):
    """The names in the first column of the tables in its docstring."""
    cells = re.findall(
        r"(?m)^ {4}(\w+(?:, \w+)*)", Path(module.__file__).read_text().split('"""')[1]
    )
    return set(", ".join(cells).split(", "))


def test_every_request_of_a_reader_is_defined():
    assert defined_in(messages) >= OPERATIONS


def test_every_field_of_a_snapshot_file_is_defined(build):
    shmprof("run", "--", build.driver(), "work 1")
    frame = Frame(snapshot_file.SNAPSHOT_MAGIC, snapshot_file.SNAPSHOT_VERSION, "snapshot")
    fields = frame.decode(Path("shmprof.snapshot").read_bytes())
    assert fields.values.keys() <= defined_in(snapshot_file)
    assert next(iter(fields.records("series"))).values.keys() <= defined_in(encoding)


def test_the_sample_config_has_every_setting():
    kinds = (config.Config, config.Access, config.Limits, config.Retention)
    shown = re.findall(r"(?m)^[#\[](\w+)", (ROOT / "deploy/shmprof.toml").read_text())
    assert sorted(shown) == sorted(one.name for kind in kinds for one in dataclasses.fields(kind))
