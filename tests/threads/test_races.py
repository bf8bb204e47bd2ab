"""Without --threads, a process that ran threads on plain counters is never taken for exact."""

import json
from pathlib import Path

import pytest

from tests.support.commands import run, shmprof
from tests.support.compilers import CLANG, MAIN_VERSION
from tests.support.fleet import pulled, push
from tests.support.pools import get_pool, pools_of
from tests.support.processes import database, wait_until


def warnings_in(text):
    return [line for line in text.splitlines() if "warning" in line and "--threads" in line]


def is_warned(daemon, *select):
    return bool(warnings_in(shmprof("show", *select, env=daemon.env).stdout))


def test_every_reader_warns_of_a_killed_process_and_strict_still_passes(
    daemon, start, build, compiler
):
    server = start(build.crew(threads=False, compiler=compiler), env=daemon.env).do("work 1")
    assert not is_warned(daemon)
    shmprof("window", "start", "open", env=daemon.env)
    server.do("together 1 1000").kill()
    daemon.wait_for_folds()
    native = "profdata" if compiler == CLANG else "gcda"
    for command in (
        ["report", "--strict"],
        ["show", "--window", "open"],
        ["export", "--format", native, "-o", "out", "--strict"],
        ["snapshot", "-o", "saved"],
        ["show", "saved"],
    ):
        result = shmprof(*command, env=daemon.env)
        (warning,) = warnings_in(result.stdout + result.stderr)
        assert "several threads ran on the plain counters of driver" in warning
    push(daemon)
    assert all(series.racing_threads for series in pulled().series)


def test_run_warns_of_threads_that_a_library_started(build):
    program = build("sources", "thread_sources.cpp", compiler=f"clang++-{MAIN_VERSION}")
    assert warnings_in(shmprof("run", "--", program, "std").stderr)


def test_the_daemon_sees_a_librarys_threads_in_a_process_that_is_then_killed(daemon, start, build):
    library = build("threads.so", "thread_library.c", "-shared", "-fPIC", mode=None, stock=True)
    Path("main.c").write_text(
        "#include <unistd.h>\nvoid run_in_threads(int, void *(*)(void *));\n"
        'void *rest(void *unused) { write(1, "0\\n", 2); pause(); return unused; }\n'
        "int main(void) { run_in_threads(1, rest); }"
    )
    server = start(build("server", Path("main.c").absolute(), library), env=daemon.env)
    server.answer()
    assert is_warned(daemon)
    server.kill()
    daemon.wait_for_folds()
    assert is_warned(daemon)


def test_a_checkpoint_sees_an_idle_thread_that_starts_much_later(start_daemon, start, build):
    library = build("threads.so", "thread_library.c", "-shared", "-fPIC", mode=None, stock=True)
    Path("main.c").write_text(
        "#include <stdio.h>\n#include <unistd.h>\nvoid run_in_threads(int, void *(*)(void *));\n"
        'int main(void) { write(1, "0\\n", 2); getchar(); run_in_threads(1, (void *)pause); }'
    )
    daemon = start_daemon(config="checkpoint_every = 0.05")
    server = start(build("server", Path("main.c").absolute(), library), env=daemon.env)
    server.answer()
    daemon.stop()
    with database(daemon, "processes.db") as records:
        records.execute("UPDATE regions SET attached_at = attached_at - 3600")
    with database(daemon, "totals.db") as totals:
        totals.execute("DELETE FROM marks")
    daemon.start()
    wait_until(lambda: checkpoints(daemon))
    server.tell("go")
    wait_until(lambda: any(b"racing_threads" in one for one in checkpoints(daemon)))


def checkpoints(daemon):
    with database(daemon, "totals.db") as totals:
        return [
            row for (row,) in totals.execute("SELECT reading FROM marks WHERE kind = 'checkpoint'")
        ]


def test_counts_that_longjmp_puts_below_zero_prove_no_race(daemon, build):
    Path("main.c").write_text(
        "#include <pthread.h>\n#include <setjmp.h>\njmp_buf again; volatile int tries;\n"
        "void *idle(void *unused) { return unused; }\n"
        "int main(void) {\n pthread_t thread; pthread_create(&thread, 0, idle, 0);\n"
        " setjmp(again);\n if (++tries < 100)\n longjmp(again, 1);\n return 0;\n}"
    )
    run(build("jumps", Path("main.c").absolute()), env=daemon.env)
    assert "below zero" in shmprof("report", "--strict", env=daemon.env).stdout


def test_threads_from_before_a_late_attach_are_remembered(daemon, start, build):
    start(build.crew(threads=False)).do("together 2 1", f"attach {daemon.socket}").kill()
    assert is_warned(daemon)


def test_a_plugin_in_a_host_without_shmprof_tells_when_it_ends(daemon, build):
    host = build.crew(threads=False, stock=True)
    run(host, f"load 0 {build.plugin()},in_plugin 2 1", env=daemon.env)
    assert is_warned(daemon)


def test_atomic_counters_get_no_warning(daemon, start, build, compiler):
    program = build.crew("-fprofile-update=atomic", threads=False, compiler=compiler)
    start(program, env=daemon.env).do("together 2 1")
    assert not is_warned(daemon)


def test_atomics_are_seen_in_the_code_when_the_link_does_not_name_them(daemon, start, build):
    code = build("crew.o", "driver.c", "-DCREW", "-w", "-c", "-fprofile-update=atomic")
    start(build("driver", code), env=daemon.env).do("together 2 1")
    assert not is_warned(daemon)


def test_the_thread_that_retries_is_not_the_programs(start_daemon, start, build):
    daemon = start_daemon()
    daemon.stop()
    server = start(build.crew(threads=False), env=daemon.env | {"SHMPROF_RETRY": "0.01"})
    assert server("status") < 0
    daemon.start()
    wait_until(lambda: server("status") == 0)
    assert not is_warned(daemon)


def test_a_child_of_a_threaded_parent_has_one_thread(daemon, start, build):
    server = start(build.crew(threads=False), env=daemon.env).do("together 2 1")
    child = server("fork")
    assert (is_warned(daemon, "--pid", child), is_warned(daemon)) == (False, True)


def test_strict_fails_once_the_counts_prove_a_race(daemon, start, build, compiler):
    server = start(build.crew("-O0", threads=False, compiler=compiler), env=daemon.env)

    def strict(*command):
        return shmprof(*command, "--strict", env=daemon.env, status=None)

    def is_proven():
        daemon.forget()
        server.do("together 4 5000000")
        return "have raced" in strict("report").stdout

    wait_until(is_proven)
    native = "profdata" if compiler == CLANG else "gcda"
    for result in (strict("report"), strict("export", "--format", native, "-o", "out")):
        assert result.returncode == 1
        assert "contradict each other. Build it with `shmprof cc --threads`" in (
            result.stdout + result.stderr
        )
    assert "have raced" in shmprof("doctor", env=daemon.env, status=1).stdout


def findings(*arguments, check, **options):
    found = json.loads(shmprof("doctor", "--json", *arguments, **options).stdout)["findings"]
    return " ".join(f"{one['text']} {one['remedy']}" for one in found if one["check"] == check)


@pytest.mark.parametrize("threads", [False, True])
def test_the_doctor_names_the_cause_while_threads_run_and_afterwards(daemon, start, build, threads):
    server = start(build.crew(threads=threads), env=daemon.env).do("work 1")
    assert findings(server.pid, check="races") == ""
    server.do("busy 2")
    running = findings(server.pid, check="races")
    server("stop")
    for said in (running, findings(server.pid, check="races")):
        assert ("plain counters" in said and "--threads" in said) != threads


@pytest.mark.parametrize(
    ("flags", "threads", "words"),
    [
        ([], False, "it has plain counters"),
        (["-fprofile-update=atomic"], False, "it has atomic counters"),
        ([], True, "it has lanes"),
    ],
)
def test_the_doctor_says_what_a_binary_has(build, compiler, flags, threads, words):
    program = build.crew(*flags, threads=threads, compiler=compiler)
    assert findings(program, check="threads").startswith(words)


def test_the_daemon_sees_a_librarys_threads_in_a_seated_child(daemon, start, build):
    library = build("threads.so", "thread_library.c", "-shared", "-fPIC", mode=None, stock=True)
    Path("plugin.c").write_text(
        "#include <unistd.h>\nvoid run_in_threads(int, void *(*)(void *));\n"
        'void *rest(void *it) { write(1, "0\\n", 2); read(0, &it, 1); _exit(0); }\n'
        "void plugin_work(void) { run_in_threads(1, rest); }"
    )
    plugin = build("plugin.so", Path("plugin.c").absolute(), library, "-shared", "-fPIC")
    server = get_pool(daemon, start(env=daemon.env)).do(f"load 0 {plugin}")
    assert not is_warned(daemon)
    assert server("serve 1 1 call 0 1") == 0
    assert (is_warned(daemon), [one.seats for one in pools_of(daemon)]) == (True, [1])
