"""
A Django app under gunicorn and a C server, over three releases on two hosts. Each of their
functions logs its runs, and the lists and the times must agree with those logs.
"""

import math
import socket
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support.commands import shmprof
from tests.support.compilers import CLANG
from tests.support.fleet import clickhouse_rows, duckdb_rows, push
from tests.support.projects import commit, git
from tests.support.python import environment_with_tools
from tests.support.unused import last_runs, never_run, now, times_in, times_in_rows

pytestmark = pytest.mark.wide

# Each release's handlers by file. `legacy` is deleted, and the others move down their files.
RELEASES = [
    {"views": ["home", "search", "report", "dead"], "legacy": ["export", "unused"]},
    {"views": ["cart", "home", "search", "report", "dead"], "legacy": ["export", "unused"]},
    {"views": ["fresh", "coupon", "cart", "home", "search", "report", "dead"]},
]
# What each host is asked in each period. A release serves two periods.
REQUESTS = [
    {"a": ["home", "search", "export"], "b": ["home", "report"]},
    {"a": ["home"], "b": ["search"]},
    {"a": ["home", "cart"], "b": ["export"]},
    {"a": ["home"], "b": ["home", "search"]},
    {"a": ["home", "coupon"], "b": ["home", "cart"]},
    {"a": ["home"], "b": ["coupon"]},
]

DJANGO = """
    import importlib, os, time
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse
    from django.urls import path

    def py_note(name):
        with open(os.environ["LOG"], "a") as log:
            log.write(f"{{name}} {{time.time()}}\\npy_note {{time.time()}}\\n")
        return HttpResponse("done")

    settings.configure(ROOT_URLCONF=__name__, SECRET_KEY="test", ALLOWED_HOSTS=["*"])
    urlpatterns = [
        path(name, getattr(importlib.import_module(file), f"py_{{name}}"))
        for file, names in {files}.items()
        for name in names
    ]
    application = get_wsgi_application()
"""
VIEW = 'def py_{0}(request):\n    return site_root.py_note("py_{0}")  # release {1}\n'
SERVER = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/socket.h>
    #include <time.h>
    #include <unistd.h>
    void c_note(const char *name) {{
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        double time = now.tv_sec + now.tv_nsec / 1e9;
        FILE *log = fopen(getenv("LOG"), "a");
        fprintf(log, "%s %f\\nc_note %f\\n", name, time, time);
        fclose(log);
    }}
    #define ROUTE(name) {{ void c_##name(void); if (strstr(request, #name)) c_##name(); }}
    int main(int count, char **words) {{
        for (int client; (client = accept(atoi(words[1]), 0, 0)) >= 0; close(client)) {{
            char request[99] = "";
            read(client, request, sizeof request - 1);
            {routes}
            dprintf(client, "done");
        }}
    }}
"""
HANDLER = 'void c_{0}(void) {{\n    c_note("c_{0}"); /* release {1} */\n}}\n'


def files_of(number):
    own = RELEASES[number]
    routes = " ".join(f"ROUTE({name})" for names in own.values() for name in names)
    files = {"web/site_root.py": DJANGO.format(files=own), "c/main.c": SERVER.format(routes=routes)}
    for file in ("views", "legacy"):
        views, handlers = (
            "".join(text.format(name, number) for name in own.get(file, ()))
            for text in (VIEW, HANDLER)
        )
        files[f"web/{file}.py"] = f"import site_root\n{views}" if views else None
        files[f"c/{file}.c"] = f"void c_note(const char *);\n{handlers}" if views else None
    return files


class Host:
    def __init__(self, name, daemon, start):
        self.name, self.daemon, self._start, self._servers = name, daemon, start, []
        self.log = daemon.directory / "log"

    def deploy(self, number):
        """The test listens, so that a request simply waits until a server is ready."""
        for server in self._servers:
            server.kill()
        top = self.daemon.directory / f"release-{number}"
        git("clone", "-q", Path("project").absolute(), top, cwd=".")
        shmprof("cc", "--coverage", CLANG, "-O2", *top.glob("c/*.c"), "-o", "server", cwd=top)
        python = environment_with_tools("3.12", "django")
        gunicorn = [python, "-m", "gunicorn", "--workers", 2, "--bind", "fd://{}", "site_root"]
        commands = {"web": ["--python", "--source", ".", "--", *gunicorn], "c": ["../server", "{}"]}
        env, self._servers = self.daemon.env | {"LOG": self.log, "HOME": top}, []
        for name, words in commands.items():
            with socket.socket(socket.AF_UNIX) as listener:
                Path(self.name, name).unlink(missing_ok=True)
                listener.bind(f"{self.name}/{name}")
                listener.listen()
                run = ["shmprof", "run", "--name", name, "--label", f"release={number}"]
                command = [*run, *(str(word).format(listener.fileno()) for word in words)]
                options = {"env": env, "cwd": top / name, "pass_fds": [listener.fileno()]}
                self._servers.append(self._start(*command, **options))

    def ask(self, route):
        for name in ("web", "c"):
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(f"{self.name}/{name}")
                connection.sendall(f"GET /{route} HTTP/1.0\r\n\r\n".encode())
                assert connection.makefile("rb").read().endswith(b"done")


def logged(hosts):
    times = defaultdict(float)
    for host in hosts:
        for name, time in map(str.split, host.log.read_text().splitlines()):
            times[name] = max(times[name], float(time))
    return times


def test_the_lists_and_the_times_agree_with_the_programs_logs(start_daemon, start, network):
    hosts, pushes = [Host(name, start_daemon(name), start) for name in "ab"], []
    for period, requests in enumerate(REQUESTS):
        if period % 2 == 0:
            commit("project", files_of(period // 2), f"v{period // 2}")
        for host in hosts:
            if period % 2 == 0:
                host.deploy(period // 2)
            for route in requests[host.name] * 3:
                host.ask(route)
            push(host.daemon, host=host.name)
        pushes.append(now())
    current = [f"{kind}_{name}" for kind in ("py", "c") for name in [*RELEASES[2]["views"], "note"]]

    def check(found, hosts, since=math.inf):
        """A time lies between the last run in the log and the end of the next push."""
        log = logged(hosts)
        assert found.keys() == {name for name in current if log[name] < (since or 1)}
        for name, time in found.items():
            end = min(one for one in pushes if one > log[name])
            assert log[name] - 0.001 <= time <= end if log[name] else time is None, name

    for host in hosts:
        shmprof("snapshot", "-o", f"../{host.name}.snapshot", env=host.daemon.env, cwd="project")
    shmprof("pull", "--from", "store", "-o", "pulled")
    readers = [([], host.daemon.env, [host]) for host in hosts]
    readers += [(["../a.snapshot", "../b.snapshot"], {}, hosts), (["../pulled"], {}, hosts)]
    for files, env, watched in readers:
        times = last_runs(*files, env=env, cwd="project")
        assert times.pop("main") > pushes[-2]
        check(times, watched)
        for since in (None, *pushes[:-1]):
            reported = never_run(since, "--strict", *files, env=env, cwd="project")
            check(times_in(reported), watched, since)
            order = [time or 0 for time in times_in(reported).values()]
            assert (order, reported["unknown_functions"]) == (sorted(order), [])

    engines = {"duckdb": duckdb_rows, "clickhouse": lambda query: clickhouse_rows(network, query)}
    for since in (None, pushes[1], pushes[4]):
        reported = never_run(since, "../pulled", cwd="project")
        assert reported["watch"]["hosts"] == 2
        for engine, rows_of in engines.items():
            options = [
                "--engine",
                engine,
                "--from",
                "store",
                *["--since", f"@{since}"] * bool(since),
            ]
            rows = rows_of(shmprof("sql", "never-run", *options).stdout)
            assert times_in_rows(rows) == times_in(reported)
