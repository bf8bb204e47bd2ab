"""What a window costs on a live Redis, in time and in space."""

import contextlib
import signal
import socket
import statistics
import subprocess

from shmprof.control import Collector
from tests.benchmarks.measure import Row, alternate, ratio_row, seconds
from tests.support.commands import environment, run
from tests.support.compilers import CLANG, LLVM_PROFDATA
from tests.support.debian import build_redis
from tests.support.processes import Daemon, calls_in

# The stock runtime is hidden in the executable, so this library is told where.
DUMPER = """
#include <signal.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>
static int (*write_file)(void);
static void dump(int number) { write_file(); write(1, "dumped\\n", 7); }
__attribute__((constructor)) static void start(void) {
    write_file = (int (*)(void))(getauxval(AT_ENTRY) + atol(getenv("FROM_START")));
    signal(SIGRTMIN, dump);
}
"""


@contextlib.contextmanager
def serving(binary, path, env):
    command = [binary, "--port", "0", "--unixsocket", path, "--save", ""]
    options = {"env": environment(**env), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process, socket.socket(socket.AF_UNIX) as client:
        try:
            assert any("ready to accept connections" in line for line in process.stdout)
            client.connect(str(path))
            yield process, lambda line: (client.sendall(line.encode() + b"\r\n"), client.recv(99))
        finally:
            process.kill()


def stock_environment(binary, directory):
    """Not attached, Redis has the stock writer, which a signal then calls."""
    run(CLANG, "-w", "-shared", "-fPIC", "-xc", "-", "-o", directory / "dump.so", input=DUMPER)
    symbols = (line.split() for line in run("nm", "--defined-only", binary).stdout.splitlines())
    addresses = {name: int(address, 16) for address, _, name in symbols}
    return {
        "LD_PRELOAD": directory / "dump.so",
        "FROM_START": addresses["__llvm_profile_write_file"] - addresses["_start"],
        "LLVM_PROFILE_FILE": directory / "stock.profraw",
    }


def windows(directory):
    binary, raw = build_redis(directory), directory / "stock.profraw"
    with (
        Daemon(directory / "daemon") as daemon,
        serving(binary, directory / "ours.sock", daemon.env) as (_, ask),
        serving(binary, directory / "stock.sock", stock_environment(binary, directory)) as (
            stock,
            _,
        ),
        Collector.connect(daemon.socket) as collector,
    ):

        def open_and_close():
            ask("LPUSH list item")
            return seconds(lambda: (collector.start_window("w"), collector.stop_window("w")))

        def dump_and_merge():
            stock.send_signal(signal.SIGRTMIN)
            assert "dumped" in stock.stdout.readline()
            subprocess.run([LLVM_PROFDATA, "merge", raw, "-o", directory / "out"], check=True)

        def from_scratch():
            raw.unlink(missing_ok=True)  # a second dump would be appended
            return seconds(dump_and_merge)

        # Ten in a row, as in a test suite. The first comes after the peer has had the machine.
        in_a_row = (
            lambda one=one: [one() for _ in range(10)] for one in (open_and_close, from_scratch)
        )
        rounds = alternate(21, *in_a_row)
        firsts = ([times[0] for times in side] for side in rounds)
        ours, theirs = ([statistics.median(times) for times in side] for side in rounds)
        yield ratio_row("Open and close a window on Redis", ours, "dump and merge", theirs, 0.1)
        yield ratio_row("The first after a pause", next(firsts), "the same", next(firsts))

        def stored():
            return sum(path.stat().st_size for path in daemon.state.glob("totals.db"))

        whole = collector.start_window("whole").size
        sizes = {}
        for kind, commands in {"idle": [], "small": ["LPUSH list item", "LPOP list"]}.items():
            sizes[kind] = 0
            for number in range(1000):
                collector.start_window(f"{kind} {number}")
                for command in commands:
                    ask(command)
                sizes[kind] += collector.stop_window(f"{kind} {number}").size
        assert calls_in(collector.snapshot(window="small 999"))["lpushCommand"] == 1
        ran = sum(map(bool, calls_in(collector.snapshot(window="small 999")).values()))
    against = f"{whole} bytes for a whole reading"
    yield Row("A window in which nothing was asked", f"{sizes['idle'] // 1000} bytes", against)
    yield Row(f"One in which {ran} functions ran", f"{sizes['small'] // 1000} bytes", against)
    yield Row("The store with 1,000 of each", f"{stored() / 1e6:.2f} MB")
