"""Whatever happens to the daemon or the process's resources, the program runs as it would."""

import contextlib
import errno
import os
import random
import shutil
import socket
import threading
from pathlib import Path

import pytest

from shmprof.protocol import messages
from shmprof.protocol.fields import pack
from shmprof.toolchain.library import find_library
from shmprof.transport import channel
from shmprof.transport.memory import create_memfd
from tests.support.commands import NOBODY, run
from tests.support.mounts import small_disk
from tests.support.processes import loss_kinds
from tests.support.stock import stock_calls

# Far longer than a test may take: whatever waited for it would fail the test.
NEVER = {"SHMPROF_TIMEOUT": "100000"}


def runs_unharmed(server, build):
    server.do("work 5", "children 3 work 1", f"load 0 {build.plugin()}", "call 0 1", "unload 0")
    server.tell("exit 7")
    assert server.finish() == (7, "")


def test_an_attach_to_a_stopped_daemon_gives_up(daemon, start, build):
    daemon.freeze()
    server = start(env=daemon.env | {"SHMPROF_TIMEOUT": "0.2"})
    assert server("status") == -errno.ETIMEDOUT
    runs_unharmed(server, build)
    assert stock_calls("default.profraw")["handler"] == 5


def test_an_attach_gives_up_when_the_backlog_is_full(start):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as deaf:
        deaf.bind("deaf")
        deaf.listen(0)
        for _ in range(3):
            assert start(env={"SHMPROF_TIMEOUT": "0.1"})("attach deaf") == -errno.ETIMEDOUT


def test_a_fork_never_waits_for_a_stopped_daemon(daemon, start):
    server = start(env=daemon.env | NEVER).do("status")
    daemon.freeze()
    server.do("serially 500 work 1")
    daemon.thaw()
    assert (daemon.calls()["handler"], daemon.snapshot().losses) == (500, ())


def test_a_fork_does_not_wait_for_another_threads_attach(daemon, start):
    server = start(env=daemon.env | NEVER | {"SHMPROF_RETRY": "0.01", "SHMPROF_SOCKET": "later"})
    assert server("status") == -errno.ENOENT
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as silent:
        silent.bind("later")
        silent.listen()
        with silent.accept()[0] as attaching:
            assert attaching.recv(1)
            server.do("children 2 work 1")


def test_a_killed_daemon_changes_nothing(start_daemon, start, build, backing):
    daemon = start_daemon(backing=backing)
    server = start(env=daemon.env).do("status")
    daemon.kill()
    runs_unharmed(server, build)


@contextlib.contextmanager
def impostor(answer):
    """Listens on ./impostor, and calls `answer` with each connection that has sent something."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listening:
        listening.bind("impostor")
        listening.listen()

        def serve():
            with contextlib.suppress(OSError):
                while True:
                    with listening.accept()[0] as client, contextlib.suppress(OSError):
                        answer(client, messages.Fields.unpack(client.recv(65536)))

        thread = threading.Thread(target=serve)
        thread.start()
        yield
        listening.shutdown(socket.SHUT_RDWR)
        thread.join()


def with_memfd(client, data, size):
    with create_memfd("bait", size) as memory:
        channel.send(client, data, memory)


def need(request):
    return messages.reply("need", key=request.get("modules", bytes)[:16])


GARBAGE = {
    "nothing": lambda client, _: None,
    "text": lambda client, _: client.send(b"HTTP/1.1 400 Bad Request\r\n"),
    "too long": lambda client, _: client.send(b"\x81" * 100_000),
    "endless nesting": lambda client, _: client.send(b"\x81\xa1x" + b"\xdd\xff\xff\xff\xff" * 999),
    "no descriptor": lambda client, _: client.send(messages.reply("region")),
    "a socket for a region": lambda client, _: channel.send(
        client, messages.reply("region"), client
    ),
    "an empty region": lambda client, _: with_memfd(client, messages.reply("region"), 0),
    "a short region": lambda client, _: with_memfd(client, messages.reply("region"), 8192),
    "a short buffer": lambda client, request: with_memfd(client, need(request), 1),
    "endless needs": lambda c, request: [with_memfd(c, need(request), 1 << 20) for _ in range(9)],
    "a wild errno": lambda client, _: client.send(
        pack({"op": "error", "errno": 2**40, "message": ""})
    ),
}


@pytest.mark.parametrize("answer", GARBAGE)
def test_garbage_from_the_socket_changes_nothing(start, build, answer):
    with impostor(GARBAGE[answer]):
        server = start(env={"SHMPROF_SOCKET": "impostor"})
        assert server("status") < 0
        assert sorted(os.listdir(f"/proc/{server.pid}/fd")) == ["0", "1", "2"]
        runs_unharmed(server, build)
    assert stock_calls("default.profraw")["handler"] == 5


def test_mutated_replies_are_all_refused(start):
    chance = random.Random(1)
    valid = pack(
        {"x": [1.5, {"y": None}, b"z"], "op": "error", "errno": 5, "message": "no\n\x1b[2J"}
    )

    def answer(client, _):
        data = bytearray(valid[: chance.randint(1, len(valid) + 20)])
        for _ in range(chance.randint(0, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        client.send(data)

    with impostor(answer):
        server = start(env={"SHMPROF_LOG": "log"})
        assert all(server("attach impostor") < 0 for _ in range(2000))
    log = Path("log").read_bytes()
    assert (log.count(b"\n"), b"\x1b" in log, b"the daemon refused: no" in log) == (
        2000,
        False,
        True,
    )


def test_a_scribbled_region_cannot_hurt_its_process(daemon, start, build):
    server = start(env=daemon.env).do(f"load 0 {build.plugin()}", "unload 0")
    with open(daemon.held_regions()[0], "r+b") as region:
        region.write(random.Random(1).randbytes(100_000))
    runs_unharmed(server, build)


@pytest.mark.parametrize("limit", ["limit_files 3", "limit_files 4", "limit_memory 1"])
@pytest.mark.parametrize("threaded", [False, True])
@pytest.mark.breadth
def test_an_attach_without_descriptors_or_address_space_fails_cleanly(
    daemon, start, limit, threaded
):
    server = start().do(*["thread"] * threaded, "work 5", limit)
    assert server("attach", daemon.socket) in (-errno.EMFILE, -errno.ENOMEM)
    server.do("children 2 work 1", "limit_files 100", "limit_memory -1")
    assert server.finish() == (0, "")
    assert stock_calls("default.profraw")["handler"] == 5


@pytest.mark.parametrize("limit", ["limit_files 0", "limit_file_size 0", "limit_memory 1"])
def test_a_fork_without_descriptors_or_address_space_still_counts(daemon, start, limit):
    server = start(env=daemon.env).do("work 1", limit, "serially 3 work 2")
    assert server.finish() == (0, "")
    assert daemon.calls()["handler"] == 7


def test_a_full_disk_under_the_regions_refuses_the_attach(root, start_daemon, start, build, here):
    (here / "daemon/state").mkdir(parents=True)
    with small_disk(here / "daemon/state/regions", "64k"):
        daemon = start_daemon(backing="file")
        server = start(env=daemon.env)
        assert server("status") == -errno.ENOSPC
        runs_unharmed(server, build)
        assert loss_kinds(daemon.snapshot()) == ["refused"]
        daemon.stop()


def test_a_sparse_supplied_region_on_a_full_disk_is_refused(root, start, here):
    with small_disk(here / "disk", "8k"):
        server = start()
        with open("disk/region", "wb") as region:
            region.truncate(server("size"))
        assert server("attach_region disk/region") == -errno.ENOSPC
        assert server.do("work 5").finish() == (0, "")


def test_closed_standard_descriptors_are_not_taken(daemon, build):
    script = f'exec {build.driver()} "spawn ls /proc/\\$PPID/fd >listing" <&- >&- 2>&-'
    run("sh", "-c", script, env=daemon.env)
    assert min(map(int, Path("listing").read_text().split())) > 2
    assert daemon.calls()["main"] == 1


@pytest.mark.parametrize("late", [False, True])
def test_a_program_with_its_own_malloc_and_mmap_sees_no_call(daemon, build, late):
    program = build("hooks", "hooks.c")
    arguments, env = ([daemon.socket], {}) if late else ([], daemon.env)
    at_startup, during, hooks_work = run(program, *arguments, env=env).stdout.split()
    # A program that is not attached at startup has the stock runtime's setenv there.
    assert (at_startup == "0" or late, during, hooks_work) == (True, "0", "1")


def test_the_library_calls_nothing_in_libc_but_its_documented_few():
    needed = {
        line.split()[-1] for line in run("nm", "-u", find_library([], None)).stdout.splitlines()
    }
    from_libc = {name for name in needed if "llvm" not in name and not name.startswith("lprof")}
    assert from_libc - {"_GLOBAL_OFFSET_TABLE_"} == {
        *("atexit", "dl_iterate_phdr", "environ", "getauxval", "pthread_atfork"),
        *("__libc_single_threaded", "pthread_create", "pthread_join", "sigaction"),
        *(
            "__ehdr_start",
            "__libc_stack_end",
            "pthread_key_create",
            "pthread_key_delete",
            "pthread_setspecific",
        ),
    }


def test_a_region_holds_counters_and_none_of_the_data_beside_them(daemon, start, build):
    Path("secret.c").write_text('char secret[] = "the data next to the counters";')
    program = build.driver(Path("secret.c").resolve())
    start(program, env=daemon.env | {"TOKEN": "a secret in the environment"}).do("work 1")
    content = daemon.held_regions()[0].read_bytes()
    assert b"the data next" not in content
    assert b"a secret" not in content
    assert os.fsencode(program) in content


def test_a_set_user_id_program_ignores_the_environment(root, daemon, build, here):
    program = Path(shutil.copy(build.driver(), here))
    program.chmod(0o4755)
    env = daemon.env | {"SHMPROF_LOG": "log", "SHMPROF_EVENTS_V1": "log"}
    run(program, "attach missing,work 1", env=env, user=NOBODY)
    assert (daemon.snapshot().series, os.path.exists("log")) == ((), False)


WAITING = {"SHMPROF_SOCKET": "missing", "SHMPROF_RETRY": "0.01"}


@pytest.mark.parametrize("case", ["setgid", "pthread_exit"])
def test_the_retry_thread_holds_nothing_up(build, case):
    run(build("corners", "corners.c"), case, env=WAITING, timeout=60)


def test_the_attach_signal_does_not_deadlock_with_a_fork(build):
    env = {"SHMPROF_SOCKET": "missing", "SHMPROF_SIGNAL": "USR2"}
    run(build("corners", "corners.c"), "signals", env=env, timeout=60)


def test_a_library_may_load_and_unload_plugins_at_exit(build):
    library = build(
        "libat_exit.so", "corners.c", "-DAT_EXIT", "-shared", "-fPIC", mode=None, stock=True
    )
    plugins = {"FIRST": build.plugin(), "SECOND": build.plugin("-DPADDING=9000")}
    assert run(build.driver("-Wl,--no-as-needed", library), "pid", env=plugins).stdout == "done\n"


def test_a_log_that_cannot_be_written_does_not_kill(daemon, start):
    server = start(env={"SHMPROF_LOG": "stderr"})
    server.process.stderr.close()
    server.process.stderr = None
    assert server("attach missing") == -errno.ENOENT
    limited = start(env={"SHMPROF_LOG": "log"}).do("limit_file_size 0")
    assert limited("attach missing") == -errno.ENOENT


def test_an_event_file_that_cannot_be_written_neither_kills_nor_blocks(start):
    os.mkfifo("unread")
    for path in ("unread", "missing/events", "/dev/full", "x" * 5000):
        assert start(env={"SHMPROF_EVENTS_V1": path})("attach missing") == -errno.ENOENT
    limited = start(env={"SHMPROF_EVENTS_V1": "events"}).do("limit_file_size 0")
    assert limited("attach missing") == -errno.ENOENT
