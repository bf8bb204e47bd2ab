"""Running the real commands."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
SHMPROF = str(Path(sys.executable).parent / "shmprof")
NOBODY = 65534


def environment(**variables):
    """Ours, without anything that would steer a program or name somebody's daemon."""
    steering = ("SHMPROF_", "LLVM_", "__LLVM_", "MAKE", "MFLAGS", "NOTIFY_SOCKET", "RUSTC_")
    steering += ("PYTEST_ADDOPTS", "GCOV")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(steering)}
    kept["PATH"] = f"{Path(SHMPROF).parent}:{kept['PATH']}"
    kept["SHMPROF_TIMEOUT"] = "60"  # a busy machine must not fail an attach
    return kept | {name: str(value) for name, value in variables.items()}


def execute(command, env, **options):
    """Most tests have `ForkServer.execute` in the place of this."""
    return subprocess.run(
        command,
        env=env,
        capture_output=True,
        text=True,
        errors="surrogateescape",
        check=False,
        **({"stdin": subprocess.DEVNULL} if "input" not in options else {}) | options,
    )


def run(*command, env=None, status=0, **options):
    """Run to the end, and check the exit status unless `status` is None."""
    result = execute([str(word) for word in command], environment(**(env or {})), **options)
    if status is not None:
        assert result.returncode == status, f"{command}\n{result.stdout[-3000:]}{result.stderr}"
    return result


def shmprof(*arguments, **options):
    return run(SHMPROF, *arguments, **options)


def error_of(*arguments, status=1, **options):
    """The one line that a failing command prints."""
    lines = shmprof(*arguments, status=status, **options).stderr.splitlines()
    assert len(lines) == 1, lines
    assert lines[0].startswith("shmprof: error: ")
    return lines[0]
