"""A project's settings for coverage.py, with coverage.py's own report as the expected one."""

import json
import os
import shutil
import sys
from pathlib import Path

import coverage
import pytest

from shmprof.formats.following import Following
from shmprof.mapping.finder import Finder
from shmprof.mapping.rules import PathRules
from tests.support.commands import error_of, run, shmprof
from tests.support.python import CLIENT, OWN_VERSION, environment_with_tools, unpack_suite, write

PRICES = """
    def price(member):
        if member:
            return 9
        return 10

    def debug():
        raise NotImplementedError
    """
FILES = {
    "main.py": "import shop.prices, shop.old.legacy, helper\nshop.prices.price(False)",
    "helper.py": "HELPS = True",
    "shop/__init__.py": "NAME = 'shop'",
    "shop/prices.py": PRICES,
    "shop/unused.py": "a = 1\nb = 2",
    "shop/old/__init__.py": "OLD = True",
    "shop/old/legacy.py": "def gone():\n    return 1",
    "shop/templates/sample.py": "a = 1",
    "shop/prices.bak.py": "a = 1",
}
ATTACH = "import shmprof.client; shmprof.client.attach(branch=True); import main"
COVERAGE = [sys.executable, "-m", "coverage"]


@pytest.fixture
def project(here, daemon, monkeypatch):
    """The current directory is its top."""
    for name, text in FILES.items():
        write(f"project/{name}", text + "\n")
    monkeypatch.chdir("project")
    return here / "project"


@pytest.fixture
def service(project, daemon, monkeypatch):
    """It has attached by itself, and knows nothing of the settings."""
    run(sys.executable, "-c", ATTACH, env=CLIENT | daemon.env)
    return daemon.env


def ours(*arguments, **options):
    """The lines and branches of each file, and the total as coverage.py counts it."""
    fields = json.loads(shmprof("report", "--json", *arguments, **options).stdout)
    files = {
        os.path.relpath(file["path"]): [
            file[what][part] for what in ("lines", "branches") for part in ("hit", "found")
        ]
        for file in fields["files"]
    }
    return files, fields.get("stock_totals", {}).get("coveragepy", {}).get("percent")


def stock(python=sys.executable, **options):
    """From the data that `coverage run` has left."""
    run(python, "-m", "coverage", "json", "-q", "--fail-under=0", "-o", "stock.json", **options)
    fields = json.loads(Path("stock.json").read_text())
    keys = "covered_lines", "num_statements", "covered_branches", "num_branches"
    files = {
        name: [file["summary"].get(key, 0) for key in keys]
        for name, file in fields["files"].items()
    }
    return files, pytest.approx(fields["totals"]["percent_covered"])


CASES = {
    ".coveragerc": """
        [run]
        source = shop
        omit = shop/old/*
        [report]
        exclude_also = NotImplementedError
        """,
    "setup.cfg": "[coverage:run]\ninclude = shop/*, helper.py\n[coverage:report]\nomit = legacy.py",
    "tox.ini": "[coverage:run]\nsource = .\n[coverage:report]\ninclude_namespace_packages = 1",
    "pyproject.toml": """
        [tool.coverage.run]
        source_pkgs = ["shop.old", "helper"]
        [tool.coverage.report]
        include = ["*/old/*", "main.py"]
        """,
}


@pytest.mark.breadth
@pytest.mark.parametrize("name", CASES)
def test_they_hold_for_a_service_that_attached_by_itself(service, name):
    write(name, CASES[name])
    run(*COVERAGE, "run", "--branch", "main.py")
    expected = stock()
    assert ours(env=service) == expected
    shmprof("export", "--format", "coveragepy", "-o", "exported", env=service)
    data = coverage.CoverageData("exported")
    data.read()
    assert set(map(os.path.relpath, data.measured_files())) == expected[0].keys()


@pytest.mark.wide
def test_paths_bring_a_deployed_copy_home(project, daemon, here):
    shutil.copytree(project, here / "deployed/7")
    run(sys.executable, "-c", ATTACH, env=CLIENT | daemon.env, cwd=here / "deployed/7")
    shutil.rmtree(here / "deployed")
    write(".coveragerc", f"[paths]\nall = shop, {here}/deployed/*/shop\n[run]\nsource = shop")
    run(*COVERAGE, "run", "--branch", "main.py")
    assert ours("--strict", env=daemon.env) == stock()


@pytest.mark.wide
def test_they_are_found_from_below_and_by_root_and_our_flags_win(service, project):
    write(".coveragerc", "[report]\ninclude = shop/*\nomit = shop/old/*")
    run("git", "init", "-q")
    kept = {"shop/__init__.py", "shop/prices.py"}
    assert ours(env=service, cwd="shop")[0].keys() == kept
    assert ours("--root", project, env=service, cwd="/")[0].keys() == kept
    assert ours("--include", "helper.py", env=service)[0].keys() == {"helper.py"}
    assert "shop/old/legacy.py" in ours("--exclude", "prices.py", env=service)[0]
    assert "main.py" in ours(env=service | {"COVERAGE_RCFILE": os.devnull})[0]


def test_fail_under_applies_only_when_asked_for(service):
    asked = ["report", "--fail-under", "coveragepy"]
    assert "no minimum" in error_of(*asked, env=service)
    write(
        ".coveragerc", "[run]\nsource = shop\nbranch = 1\n[report]\nprecision = 1\nfail_under = 99"
    )
    run(*COVERAGE, "run", "main.py")
    total = run(*COVERAGE, "report", "--format=total", status=2).stdout.split()[0]
    assert f"counts it is {total}%." in shmprof("report", env=service).stdout
    assert f"the total is {total}%" in error_of(*asked, env=service)
    # Between that and the share of the lines, so only coverage.py's total gives both results.
    lines = json.loads(shmprof("report", "--json", env=service).stdout)["total"]["lines"]
    assert lines["percent"] > float(total) + 0.1
    write("shmprof.toml", 'fail-under = "coveragepy"')
    for minimum, status in ((total, 0), (f"{float(total) + 0.1:.1f}", 1)):
        write(".coveragerc", f"[run]\nsource = shop\n[report]\nprecision=1\nfail_under={minimum}")
        shmprof("report", env=service, status=status)


def test_a_report_says_what_they_leave_out_and_what_it_does_not_heed(service):
    write(".coveragerc", "[run]\nsource = shop\nplugins = covdefaults\nomitt = x")
    said = shmprof("report", env=service).stdout
    for words in ("leave out helper.py, main.py", "in shop/templates", "name plugins", "omitt"):
        assert words in said
    write("shop/templates/sample.py", "def dead():\n    return 1\n")
    assert "dead" in shmprof("report", "--never-run", env=service).stdout
    write(".coveragerc", "[run]\nsource = another")
    assert "so that is not applied" in shmprof("report", env=service).stdout
    write(".coveragerc", "[run]\ninclude = shop/*, */site-packages/cart/*")
    assert "--source cart" in shmprof("report", env=service).stdout
    write(".coveragerc", "[run]\nomit = *")
    assert ".coveragerc leave none" in error_of("report", env=service)


def test_bad_settings_are_named(service):
    for text in (b"[run]\nomit = a**", b"[run]\nbranch = perhaps", "[run]".encode("utf-16")):
        Path(".coveragerc").write_bytes(text)
        assert ".coveragerc is not valid" in error_of("report", env=service)


def test_run_measures_what_they_say_unless_a_flag_says_otherwise(project, here):
    """Only the program knows where its package is, and that is among installed ones."""
    installed = here / "env/site-packages"
    shutil.copytree("shop", installed / "shop")
    os.renames("shop", "src/shop")
    write("main.py", f"import sys\nsys.path.append({str(installed)!r})\n{FILES['main.py']}\n")
    write(".coveragerc", "[run]\nbranch = 1\nsource = shop\n[paths]\nall = src, */site-packages")
    run(*COVERAGE, "run", "main.py")
    command = ["--", sys.executable, "main.py"]
    assert "choose the source shop, and branches" in shmprof("run", "--python", *command).stderr
    assert ours("--strict", "shmprof.snapshot") == stock()
    said = shmprof("run", "--python", "--source", "helper.py", "--no-branch", *command).stderr
    assert (said, ours("shmprof.snapshot")) == ("", ({"helper.py": [1, 1, 0, 0]}, 100))


def test_bad_settings_keep_no_program_from_starting(project):
    write(".coveragerc", "[run]\nbranch = perhaps")
    done = shmprof("run", "--python", "--", sys.executable, "-c", "import main; print('ran')")
    assert (done.stdout, "warning: coverage.py's configuration" in done.stderr) == ("ran\n", True)


@pytest.mark.parametrize("place", [".", pytest.param("env/site-packages", marks=pytest.mark.wide)])
def test_the_pytest_plugin_follows_them(project, daemon, place):
    os.renames("shop", f"{place}/shop")
    write("test_shop.py", "def test_main():\n    import main\n")
    write(".coveragerc", "[run]\nbranch = 1\nsource = shop")
    tests, env = ["-m", "pytest", "-q", "test_shop.py"], daemon.env | {"PYTHONPATH": place}
    run(*COVERAGE, "run", *tests, env=env)
    run(sys.executable, *tests, "--shmprof", env=env)
    assert ours(env=daemon.env) == stock()
    assert ("test_main" in daemon.calls()) == (place == ".")


@pytest.mark.wide
@pytest.mark.parametrize("package", ["click", "hyperframe", "pluggy"])
def test_a_real_project_gets_the_total_of_coverage_report_with_no_flag(here, monkeypatch, package):
    _, tests, options = unpack_suite(package, here)
    monkeypatch.chdir(options["cwd"])
    python = environment_with_tools(OWN_VERSION)
    run(python, "-m", "coverage", "run", *tests, **options)
    total = run(python, "-m", "coverage", "report", "--format=total", status=None).stdout.split()[0]
    shmprof("run", "--python", "--", python, *tests, **options)
    assert f"counts it is {total}%." in shmprof("report", "--strict").stdout
    assert ours() == stock(python)
    assert 50 < float(total) < 100


def test_the_live_page_keeps_the_exclusions_of_its_root(service, daemon, project, monkeypatch):
    write(".coveragerc", "[report]\nexclude_also = def debug")
    monkeypatch.chdir("/")
    rules = PathRules(root=str(project), conventions=True)
    following = Following(daemon.snapshot(), Finder(), rules)
    run(
        sys.executable,
        "-c",
        f"{ATTACH}; main.shop.prices.price(1)",
        env=CLIENT | service,
        cwd=project,
    )
    following.advance(daemon.snapshot())
    assert following.files[str(project / "shop/prices.py")].lines == {1: 1, 2: 1, 3: 1, 4: 1}
