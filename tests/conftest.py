import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from shmprof.transport.address import SYSTEM_SOCKET
from tests.support.compilers import MAIN_VERSION, OTHER_VERSIONS, Builder
from tests.support.gcc import MAIN_GCC, OTHER_GCCS, Gcc
from tests.support.processes import Daemon, Driver

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    if os.path.exists(SYSTEM_SOCKET):
        pytest.exit(
            f"Tests that expect no daemon would use the one at {SYSTEM_SOCKET}. "
            "Stop it, or run the tests in a container.",
            pytest.ExitCode.USAGE_ERROR,
        )
    # `&` and nohup ignore these, as every command of a test then would. No handler outlasts exec.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@contextlib.contextmanager
def _open_directory():
    """Short enough for a socket's path, and open to the other users that some tests become."""
    path = Path(tempfile.mkdtemp(prefix="shmprof-test-", dir="/tmp"))
    path.chmod(0o755)
    try:
        yield path
    finally:
        shutil.rmtree(path)


@pytest.fixture(autouse=True)
def here(monkeypatch):
    """Each test runs in a directory of its own, which is also where the default socket is."""
    with _open_directory() as path:
        monkeypatch.chdir(path)
        monkeypatch.setenv("XDG_RUNTIME_DIR", str(path))
        monkeypatch.setenv("XDG_STATE_HOME", str(path / "state-home"))
        monkeypatch.delenv("SHMPROF_SOCKET", raising=False)
        yield path


@pytest.fixture(scope="session")
def shared_directory():
    with _open_directory() as path, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(path / "cache"))
        yield path


@pytest.fixture(scope="session")
def build(shared_directory):
    (shared_directory / "programs").mkdir()
    return Builder(shared_directory / "programs")


@pytest.fixture
def start_daemon(here):
    with contextlib.ExitStack() as stack:
        yield lambda name="daemon", **options: stack.enter_context(Daemon(here / name, **options))


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def start(build):
    """Starts the driver, or another command that speaks as it does."""
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            driver = Driver(*command or [build.driver()], **options)
            stack.callback(driver.kill)
            return driver

        yield start


@pytest.fixture(params=["memfd", "shm", "file"])
def backing(request):
    return request.param


@pytest.fixture(
    params=[MAIN_VERSION, *(pytest.param(one, marks=pytest.mark.wide) for one in OTHER_VERSIONS)]
)
def version(request):
    return request.param


@pytest.fixture(
    params=[MAIN_GCC, *(pytest.param(one, marks=pytest.mark.wide) for one in OTHER_GCCS)]
)
def gcc(request):
    return Gcc(request.param)


@pytest.fixture
def root():
    """For tests that become other users, or mount. CI runs as root, so there this never skips."""
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this test needs root")
