"""The demo does the same job from the checkout, a wheel and a git URL, and for an ordinary user."""

import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.support.checkout import commit_copy, copy_of_the_checkout
from tests.support.commands import NOBODY, PROGRAMS, ROOT, run
from tests.support.go import Go
from tests.support.processes import wait_until

DEMO = ROOT / "deploy/demo/demo.py"


def assert_shows_the_right_counts(output):
    counts = re.findall(r"(\d+)  server\.c:handle_([gs]et)", output)
    assert counts == [("100", "get"), ("7", "set"), ("100", "get"), ("10", "set")]


def test_the_demo():
    said = run(sys.executable, DEMO).stdout
    assert_shows_the_right_counts(said)
    assert "Coverage of" in Path(re.search(r"Open file://(\S+)", said)[1]).read_text()


@pytest.mark.wide
def test_the_live_demo_serves_its_page_until_it_is_interrupted(start):
    demo = start(sys.executable, DEMO, "--live")
    line = next(line for line in demo.process.stdout if "Open http" in line)
    url, token = re.search(r"(http\S+)#token=(\S+)", line).groups()
    curl = ["curl", "-s", "--noproxy", "*", "-H", f"Authorization: Bearer {token}"]
    wait_until(lambda: "handle_get" in run(*curl, f"{url}page/index").stdout)
    demo.process.send_signal(signal.SIGINT)
    assert demo.finish() == (0, "")


@pytest.mark.wide
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_works_without_the_checkout(here, source):
    checkout = copy_of_the_checkout(here / "checkout")
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", checkout)  # by way of the sdist
        (requirement,) = Path("dist").glob("*-linux_*.whl")
    else:
        commit_copy(checkout)
        requirement = f"git+file://{checkout}"
    run(sys.executable, "-m", "venv", "with space")
    run("with space/bin/python", "-m", "pip", "install", "--no-compile", requirement)
    shutil.rmtree(checkout)
    assert_shows_the_right_counts(run(here / "with space/bin/python", DEMO).stdout)
    installed, env = here / "with space/bin/shmprof", Go().env
    run(installed, "go", "build", "-o", here / "driver", cwd=PROGRAMS / "go", env=env)
    run(installed, "run", "./driver", input="work 4\n")
    assert re.search(r" 5 +shop\.price", run(installed, "show").stdout)


@pytest.mark.wide
@pytest.mark.timeout(900)
def test_an_ordinary_user_runs_the_demo_and_the_restart_tests(root, here):
    checkout = copy_of_the_checkout(here / "home/checkout")
    run("chown", "-R", f"{NOBODY}:{NOBODY}", here / "home")
    env = {"HOME": here / "home", "PATH": "/usr/bin:/bin", "CI": "", "XDG_CACHE_HOME": ""}
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": checkout, "env": env}
    assert_shows_the_right_counts(run("make", "demo", **user).stdout)
    tests = ["tests/daemon/test_durable.py", "-k", "chaos or restart_keeps"]
    assert "9 passed" in run(checkout / ".venv/bin/python", "-m", "pytest", *tests, **user).stdout
