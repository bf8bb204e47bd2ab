"""Imports shmprof once, and forks a command for each request. See tests/support/forking.py."""

import atexit
import gc
import importlib
import json
import os
import socket
import sys
from pathlib import Path

from shmprof.cli.main import main

# `fleet` and `web` are left out, because their libraries start threads or make each fork slower.
PACKAGES = ["cli", "daemon", "doctor", "elf", "formats", "languages", "launch", "mapping"]
PACKAGES += ["analysis", "report", "toolchain"]


def import_everything():
    importlib.import_module("elftools.elf.elffile")
    for name in PACKAGES:
        (top,) = importlib.import_module(f"shmprof.{name}").__path__
        for path in sorted(Path(top).rglob("[!_]*.py")):
            parts = path.relative_to(top).with_suffix("").parts
            importlib.import_module(".".join(["shmprof", name, *parts]))
    assert len(os.listdir("/proc/self/task")) == 1, "an import has started a thread"


def become(arguments, directory, environment, streams):
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = arguments
    try:
        sys.exit(main())
    except SystemExit as ending:
        statuses.append(ending.code)
        raise


def leave_early():
    """Threads and exit handlers are done. Freeing every module would take as long as a command."""
    if statuses and isinstance(statuses[0], int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(statuses[0])


statuses = []
atexit.register(leave_early)  # first, so that it runs last
import_everything()
gc.freeze()  # so that no child copies the pages of these objects
channel = socket.socket(fileno=0)
while True:
    message, descriptors, _, _ = socket.recv_fds(channel, 1 << 20, 3)
    if not message:
        break
    operation, *details = json.loads(message)
    if operation == "poll":
        has_ended, status = os.waitpid(*details, os.WNOHANG)
        answer = os.waitstatus_to_exitcode(status) if has_ended else None
    elif answer := os.fork():
        for descriptor in descriptors:
            os.close(descriptor)
    else:
        channel.detach()
        become(*details, descriptors)
    channel.send(json.dumps(answer).encode())
