"""The NATS server from Debian's source, unchanged, against its stock build with coverage."""

import re
import signal
import socket
from pathlib import Path

import pytest

from tests.support import debian
from tests.support.go import OTHER_GOS, Go, cover_directory, exported
from tests.support.python import write

pytestmark = [pytest.mark.wide, pytest.mark.timeout(900)]

PACKAGE = "github.com/nats-io/nats-server/v2"
LIBRARIES = [
    f"golang-{name}-dev"
    for name in (
        *("github-klauspost-compress", "github-minio-highwayhash", "github-nats-io-jwt"),
        *("github-nats-io-nkeys", "github-nats-io-nuid", "uber-automaxprocs"),
        *("golang-x-crypto", "golang-x-sys", "golang-x-time", "github-cespare-xxhash"),
    )
]
MESSAGES = 200
# Two stock runs differ in these files too, by when their threads wake and their timers fire.
UNSTEADY = re.compile(r"/server/(client|leafnode|log|mqtt|pse/pse_linux|server|websocket)\.go:")
# Only the stock build gets this package, which has no counters, so that it can be read live too.
DUMP = """package dump

import ("os"; "os/signal"; "runtime/coverage"; "syscall")

func init() {
	arrivals := make(chan os.Signal, 1)
	signal.Notify(arrivals, syscall.SIGWINCH)
	go func() {
		<-arrivals
		coverage.WriteCountersDir(os.Getenv("GOCOVERDIR"))
		syscall.Exit(0)
	}()
}
"""


def build(go, here):
    """As Debian does, from a GOPATH."""
    libraries = debian.files_of_all("nats-libraries", LIBRARIES) / "usr/share/gocode"
    source = debian.source_of("nats-server", here / "gopath/src" / PACKAGE)
    env = {"GO111MODULE": "off", "GOPATH": f"{here}/gopath:{libraries}"}
    # With -trimpath the build cache serves a source tree in another place.
    build = ["build", "-trimpath", "-covermode=atomic", f"-coverpkg={PACKAGE}/..."]
    go.ours(*build, "-o", here / "ours", cwd=source, env=env)
    write(here / "gopath/src/dump/dump.go", DUMP)
    write(source / "dump.go", 'package main\n\nimport _ "dump"\n')
    go.stock(*build, "-o", here / "stock", cwd=source, env=env)
    return here / "ours", here / "stock"


def serve_messages(start, program, env):
    """Returns the server when it has answered everything, and the connection, which stays open."""
    Path("nats.conf").write_text('listen: "127.0.0.1:-1"\nno_sys_acc: true\nserver_name: test\n')
    server = start(program, "-c", "nats.conf", env=env)
    log = ""
    while "Server is ready" not in log:
        log += (line := server.process.stderr.readline())
        assert line, log
    port = int(re.search(r"client connections on 127\.0\.0\.1:(\d+)", log)[1])
    with socket.create_connection(("127.0.0.1", port)) as connection:
        stream = connection.makefile("rwb")

    def exchange(request, last):
        stream.write(request)
        stream.flush()
        while not (line := stream.readline()).startswith(last):
            assert line

    exchange(b"", b"INFO")
    exchange(b'CONNECT {"verbose":false}\r\nSUB shop.* 1\r\nPING\r\n', b"PONG")
    for number in range(MESSAGES):
        exchange(b"PUB shop.%d 5\r\nhello\r\n" % (number % 7), b"hello")
    exchange(b"PING\r\n", b"PONG")
    return server, stream


def blocks_in(profile):
    return [line.rpartition(" ")[0] for line in profile.splitlines()]


def steady_part(profile):
    return [line for line in profile.splitlines() if not UNSTEADY.search(line)]


@pytest.mark.parametrize("version", OTHER_GOS)
def test_its_profile_equals_stock_live_and_after_a_kill(version, here, daemon, start):
    go = Go(version)
    ours, stock = build(go, here)
    server, stream = serve_messages(start, stock, cover_directory("counts"))
    with stream:
        server.process.send_signal(signal.SIGWINCH)
        assert server.finish()[0] == 0
    expected = go.profile_in("counts")
    assert sum(not line.endswith(" 0") for line in steady_part(expected)) > 200

    server, stream = serve_messages(start, ours, daemon.env)
    with stream:
        live = exported(env=daemon.env)
        server.kill()
    daemon.wait_for_folds()
    for profile in live, exported(env=daemon.env):
        assert blocks_in(profile) == blocks_in(expected)
        assert steady_part(profile) == steady_part(expected)
