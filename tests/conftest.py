import contextlib
import os
import shutil
import signal
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import settings

from shmprof.transport.address import SYSTEM_SOCKET
from tests.support import llvm_23
from tests.support.compilers import MAIN_VERSION, OTHER_VERSIONS, Builder
from tests.support.conda import programs_of
from tests.support.forking import ForkedDaemon, ForkServer
from tests.support.gcc import MAIN_GCC, OTHER_GCCS, Gcc
from tests.support.processes import Daemon, Driver

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Debian 12's Python 3.11.2 does not know the `filter` with which our own samples are unpacked.
if not hasattr(tarfile, "tar_filter"):
    _extract_all = tarfile.TarFile.extractall

    def _without_filter(*arguments, filter=None, **options):
        _extract_all(*arguments, **options)

    tarfile.TarFile.extractall = _without_filter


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of the cases of a `breadth` test that are not wide already, only two stay quick."""
    quick = defaultdict(list)
    for item in items:
        if item.get_closest_marker("breadth") and not item.get_closest_marker("wide"):
            quick[item.function].append(item)
    for cases in quick.values():
        for item in cases[1:-1]:
            item.add_marker("wide")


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
def here(monkeypatch, shared_directory):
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


@pytest.fixture(scope="session")
def fork_server():
    with contextlib.closing(ForkServer()) as server:
        yield server


@pytest.fixture(autouse=True)
def forks(request, monkeypatch):
    """The server that forks the test's commands, or None if each starts its own interpreter."""
    if os.environ.get("UNFORKED") or request.node.get_closest_marker("unforked"):
        return None
    server = request.getfixturevalue("fork_server")
    monkeypatch.setattr("tests.support.commands.execute", server.execute)
    return server


@pytest.fixture
def start_daemon(here, forks):
    """One with a prefix or with variables of its own is never forked."""
    with contextlib.ExitStack() as stack:

        def start_daemon(name="daemon", **options):
            if options.keys() & {"prefix", "env"} or not forks:
                return stack.enter_context(Daemon(here / name, **options))
            return stack.enter_context(ForkedDaemon(forks, here / name, **options))

        yield start_daemon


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


@pytest.fixture(scope="session")
def llvm_23_tools(shared_directory):
    directory = shared_directory / "llvm-23"
    llvm_23.install(directory, programs_of("clang=23", "compiler-rt=23", "clangxx=23"))
    return directory


@pytest.fixture(autouse=True)
def tools_of_version(request, monkeypatch):
    """Debian has no LLVM 23, so a test with that `version` gets its tools on PATH."""
    if hasattr(request.node, "callspec") and request.node.callspec.params.get("version") == 23:
        monkeypatch.setenv("PATH", str(request.getfixturevalue("llvm_23_tools")), prepend=":")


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
