"""A real S3 server."""

import sys
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from tests.soak.compaction import Soak
from tests.soak.fleet import soak
from tests.support.network import Network
from tests.support.processes import calls_in
from tests.support.s3 import BUCKET, KEY_ID, KEYS, S3, SECRET

pytestmark = [pytest.mark.wide, pytest.mark.xdist_group("s3")]

MANY_NAMES = 'for n in $(seq 1100); do SHMPROF_NAME=n$n "$0" "work $n"; done'

EVERY_BYTE = """
import sys
from obstore.store import from_url
store = from_url(sys.argv[1], client_options={"allow_http": True})
for one in store.list().collect():
    sys.stdout.buffer.write(one["path"].encode() + store.get(one["path"]).bytes())
"""


IN_PARTS = """
import random, sys, tempfile
from shmprof.fleet.objects import Objects
from shmprof.fleet.place import Place
objects, data = Objects(Place.parse(sys.argv[1]), writing=False), random.randbytes(33 << 20)
with tempfile.TemporaryFile() as file:
    file.write(data)
    objects.put_file("large", file)
assert objects.get_range("large", 31 << 20, 2 << 20) == data[31 << 20 :]
objects.delete(["absent", "large"])
assert objects.size("large") is None
"""


@pytest.fixture(scope="module")
def s3(shared_directory):
    with Network() as network:
        yield S3(network, shared_directory / "s3")


def test_wrong_keys_and_a_missing_bucket_are_clear_errors(s3, daemon):
    for bucket, changes, message in [
        (BUCKET, {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "403 SignatureDoesNotMatch"),
        (BUCKET, {"AWS_ACCESS_KEY_ID": "wrong-identity"}, "403 InvalidAccessKeyId"),
        ("missing", {}, "404 NoSuchBucket. Create the bucket"),
    ]:
        url, env = f"s3://{bucket}/x", daemon.env | KEYS | changes
        for command in (["push", "--to", url], ["pull", "--from", url, "-o", "out"]):
            (line,) = s3.network.shmprof(*command, env=env, status=1).stderr.splitlines()
            assert message in line
            assert not any(secret in line for secret in (KEY_ID, SECRET, "wrong-"))


def test_a_listing_of_several_pages_is_read_whole_and_damage_is_named(s3, daemon, build):
    url, env = f"s3://{BUCKET}/many", daemon.env | KEYS
    s3.network.run("sh", "-c", MANY_NAMES, build.driver(), env=env)
    assert "pushed 1100 series" in s3.network.shmprof("push", "--to", url, env=env).stdout
    s3.network.shmprof("pull", "--from", url, "-o", "out", env=env)
    assert calls_in(load("out"))["handler"] == sum(range(1101))

    stored = s3.network.run(sys.executable, "-c", EVERY_BYTE, url, env=env).stdout
    local = "".join(path.read_text("latin-1") for path in daemon.state.glob("totals.db*"))
    assert stored.count("SHMPROFD") == 1100 and url in local
    assert not any(secret in stored + local + "".join(daemon.log) for secret in (KEY_ID, SECRET))

    key = f"v1/deltas/2020-01-01/n1/000000.000_host_{'0' * 32}.delta"
    s3.request("PUT", f"many/{key}", "--data", "nothing like a delta, but long enough")
    failed = s3.network.shmprof("pull", "--from", url, "--name", "n1", "-o", "x", env=env, status=1)
    assert f"{url}/{key}: it is not a delta" in failed.stderr
    assert not Path("x").exists()


def test_twenty_hosts_add_up_in_pull_clang_and_clickhouse_despite_kills(s3, build, here):
    kills = soak(here, build.driver("-O2", mode="--pgo"), s3, seed=0, rounds=1)
    assert kills == {"store": 1, "agent": 6, "daemon": 2, "program": 2}


def test_a_large_pack_goes_up_in_parts(s3):
    s3.network.run(sys.executable, "-c", IN_PARTS, f"s3://{BUCKET}/parts", env=KEYS)


def test_compactions_that_race_and_are_killed_leave_pull_and_clickhouse_exact(s3, recorded, here):
    kills = Soak(here, s3.network, f"s3://{BUCKET}/compacted", recorded, seed=0).run(3)
    assert kills.total() >= 3
