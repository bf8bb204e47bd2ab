"""
A server with forked workers, and the metrics of the module that its argument names.

Each line of its input is a process's number and Python code for it to run. The first process is
number 0. The answer is that process's pid.
"""

import contextlib
import importlib
import os
import signal
import sys

client = importlib.import_module(sys.argv[1])
MODES = ["all", "min", "max", "sum", "mostrecent"]
MODES += [f"live{mode}" for mode in MODES]

requests = client.Counter("requests_total", 'By route.\nA "\\" stays.', ["route", "status"])
failures = client.Counter("failures", "", namespace="shop", subsystem="cart", unit="times")
sizes = client.Histogram("size", "Bytes.", ["route"], buckets=[-1, "2.5", 1e6, 12345678, 1e17])
seconds = client.Histogram("shop:seconds", "With the default buckets.")
prices = client.Summary("price", "In €.", ["route"])
plain = [client.Gauge(f"plain_{mode}", f"By {mode}.", multiprocess_mode=mode) for mode in MODES]
queues = [client.Gauge(f"queue_{mode}", "", ["name"], multiprocess_mode=mode) for mode in MODES]
busy = client.Gauge("busy", "Requests under way.", multiprocess_mode="livesum")
workers = {}


@failures.count_exceptions(KeyError)
@busy.track_inprogress()
def handle(number):
    route = ("/", '/a,"b"\\\n')[number % 2]
    requests.labels(route, 200).inc()
    requests.labels(status="200", route=route).inc(number / 4, exemplar={"trace": "1"})
    requests.labels(route, 200.0).inc(amount=2)
    sizes.labels(route).observe((number % 10) ** 8 - 2)
    seconds.observe(number / 16)
    prices.labels(route=route).observe(2.5 - number)
    raise (KeyError, ValueError)[number % 2]


def work(number):
    with contextlib.suppress(KeyError, ValueError):
        handle(number)
    busy.inc(3)
    busy.dec()
    value = (number * 7 % 11 - 4) / 2
    for mode, gauge, family in zip(MODES, plain, queues, strict=True):
        for one in (gauge, family.labels("mail")) if number % 3 else (family.labels("mail"),):
            one.set(100)
            one.set(value)
            if "recent" not in mode:
                one.inc(number % 4)


def serve(commands, answers):
    for line in commands:
        number, code = line.split(" ", 1)
        if int(number) in workers:
            _, requests, replies = workers[int(number)]
            print(line, end="", file=requests, flush=True)
            print(replies.readline(), end="", file=answers, flush=True)
        else:
            exec(code, globals())
            print(os.getpid(), file=answers, flush=True)


def fork(number):
    down, up = os.pipe(), os.pipe()
    if pid := os.fork():
        os.close(down[0])
        os.close(up[1])
        workers[number] = pid, os.fdopen(down[1], "w"), os.fdopen(up[0])
        return
    workers.clear()
    os.close(down[1])
    serve(os.fdopen(down[0]), os.fdopen(up[1], "w"))
    os._exit(0)


def end(number, is_killed):
    """It stays a zombie until `reap`."""
    pid, requests, _ = workers.pop(number)
    if is_killed:
        os.kill(pid, signal.SIGKILL)
    else:
        print(number, "sys.exit()", file=requests, flush=True)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    if sys.argv[1] == "prometheus_client":
        importlib.import_module("prometheus_client.multiprocess").mark_process_dead(pid)


def reap():
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def attach(**options):
    if sys.argv[1] != "prometheus_client":
        importlib.import_module("shmprof.client").attach(source=[], **options)


serve(sys.stdin, sys.stdout)
