"""
Start an instrumented server, attach it late, and show its counts live and after a kill. The report
stays in ./demo-report. With --live, keep the server busy and serve the live page instead.
"""

import contextlib
import itertools
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

SOURCE = Path(__file__).resolve().parent / "server.c"
SHMPROF = str(Path(sys.executable).parent / "shmprof")
COMPILER = os.environ.get("CLANG", "clang-22")


def step(text: str) -> None:
    print(f"\n# {text}", flush=True)


def shmprof(*arguments: str) -> None:
    print("$ shmprof", shlex.join(arguments), flush=True)
    subprocess.run([SHMPROF, *arguments], check=True)


@contextlib.contextmanager
def running(*command: str, env: dict[str, str] | None = None) -> Iterator["subprocess.Popen[str]"]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=env, stdin=pipe, stdout=pipe, stderr=pipe, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def ask(server: "subprocess.Popen[str]", request: str, times: int = 1) -> str:
    assert server.stdin is not None
    assert server.stdout is not None
    server.stdin.write(f"{request}\n" * times)
    server.stdin.flush()
    return [server.stdout.readline() for _ in range(times)][-1].strip()


def demonstrate(pages: Path) -> None:
    step("Build the server.")
    shmprof("cc", "--coverage", COMPILER, "-O2", str(SOURCE), "-o", "server")

    # With SHMPROF_SOCKET it would attach at startup, so it learns the path from the request.
    with running("./server", env={}) as server:
        step("It serves 100 gets, with no daemon anywhere.")
        ask(server, "get", 100)
        step("Start a daemon, and have the server call shmprof_attach.")
        print("$ shmprof daemon &", flush=True)
        with running(SHMPROF, "daemon") as daemon:
            assert daemon.stderr is not None
            print(daemon.stderr.readline().strip())
            if (answer := ask(server, "attach shmprof.sock")) != "attached":
                sys.exit(f"The server could not attach: {answer}")
            shmprof("ps")

            step("After 7 sets, while it runs. The gets from before the attach are there too.")
            ask(server, "set", 7)
            shmprof("show", "--function", "handle_*")

            step("After 3 more sets and kill -9.")
            ask(server, "set", 3)
            server.kill()
            server.wait()
            shmprof("show", "--function", "handle_*")

            step("The same counts on the source, as pages.")
            shmprof("report", "--html", str(pages))
    step(f"Open {(pages / 'index.html').as_uri()} in a browser.")
    print("# To watch the server's lines light up while it runs, type: make demo-live")


def watch() -> None:
    """Keep a server busy, with the live page on it, until Ctrl-C."""
    shmprof("cc", "--coverage", COMPILER, "-O2", str(SOURCE), "-o", "server")
    with running(SHMPROF, "daemon") as daemon:
        assert daemon.stderr is not None
        daemon.stderr.readline()
        print("$ shmprof serve &", flush=True)
        with running("./server") as server, running(SHMPROF, "serve", "--listen", "0") as serve:
            assert serve.stderr is not None
            said = next((line for line in serve.stderr if "page is at" in line), None)
            if said is None:
                sys.exit("shmprof serve did not start. Type that command to see why.")
            step(f"Open {said.split()[-1]} in a browser. Ctrl-C ends the demo.")
            print("# The server answers gets all the time, and a set now and then.", flush=True)
            for turn in itertools.count():
                ask(server, "get" if turn % 100 else "set", 1 + turn % 7)
                time.sleep(0.2)


if __name__ == "__main__":
    pages = Path("demo-report").absolute()
    with tempfile.TemporaryDirectory(prefix="shmprof-demo-") as scratch:
        os.chdir(scratch)
        os.environ["SHMPROF_SOCKET"] = "shmprof.sock"
        if sys.argv[1:] == ["--live"]:
            with contextlib.suppress(KeyboardInterrupt):
                watch()
        else:
            demonstrate(pages)
