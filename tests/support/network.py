"""A network that has only loopback, from which no client can reach a cloud or its metadata."""

import os
import subprocess

from tests.support.commands import SHMPROF, environment, run

_CLOUDS = ("AWS_", "AZURE_", "GOOGLE_", "SERVICE_ACCOUNT", "IDENTITY_")


class Network:
    """Every port in it is free. Unix sockets still reach the daemons outside."""

    def __init__(self):
        user = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
        script = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && echo up && exec cat"
        self._holder = subprocess.Popen(
            ["unshare", *user, "--net", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"up\n", "cannot make a network namespace"
        self.prefix = ["nsenter", f"--target={self._holder.pid}", "--net"]
        self.prefix += ["--user", "--preserve-credentials"] if user else []
        ours = (name for name in os.environ if name.startswith(_CLOUDS) or "proxy" in name.lower())
        self.prefix += ["env", *(f"--unset={name}" for name in ours)]
        self._started = []

    def _inside(self, command, env):
        settings = (f"{name}={value}" for name, value in (env or {}).items())
        return [*self.prefix, *settings, *map(str, command)]

    def run(self, *command, env=None, **options):
        return run(*self._inside(command, env), **options)

    def shmprof(self, *arguments, **options):
        return self.run(SHMPROF, *arguments, **options)

    def start(self, *command, env=None, **popen):
        """It is killed with the network at the latest."""
        process = subprocess.Popen(
            self._inside(command, env),
            env=environment(),
            stdin=subprocess.DEVNULL,
            text=True,
            **popen,
        )
        self._started.append(process)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in [*self._started, self._holder]:
            with process:
                process.kill()
