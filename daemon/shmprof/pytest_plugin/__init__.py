"""
Gives each test a window, named by its id, and runs only the tests that a change affects.

A test's window includes its fixtures. Collection, an import, and a fixture that is wider than a
function each happen once for many tests. They get hidden windows, and a change to what ran in one
selects all the tests that it served.

Branches are recorded if coverage.py's settings ask for them. To choose otherwise, start pytest
under `shmprof run --python` with --branch, --no-branch or --counts, and add `--source .` if the
tests lie outside coverage.py's source. On Python 3.11, pytest's own process cannot be measured
beside coverage.py.

If the named daemon does not answer, the tests still run, and pytest fails at the end. If a fixture
starts that daemon, a window covers only the test's own call.

pytest loads this in every run, so it imports nothing more until it is asked for.
"""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("shmprof").addoption
    add("--shmprof", action="store_true", help="Keep what each test runs, in any process.")
    add(
        "--shmprof-affected",
        metavar="REV",
        help="Run only the tests that the changes since REV affect, and the new ones.",
    )
    add(
        "--shmprof-file",
        metavar="FILE",
        help="Keep the windows in this snapshot. Default without a daemon: shmprof.snapshot.",
    )
    add(
        "--shmprof-socket",
        metavar="PATH",
        help="The daemon. If none is named and none runs, pytest has one of its own.",
    )
    add(
        "--shmprof-name",
        metavar="NAME",
        help="Only processes with this name, and not pytest's own.",
    )
    repeated = {
        "label": ("K=V", "Only processes with this label, and not pytest's own."),
        "source": (
            "DIR",
            "The Python code to measure. Default: all that is not installed, or "
            "coverage.py's `source` if that names an installed package.",
        ),
        "ignore": ("GLOB", "Changed files that affect no test."),
    }
    for name, (metavar, text) in repeated.items():
        add(
            f"--shmprof-{name}",
            action="append",
            default=[],
            metavar=metavar,
            help=f"{text} May be repeated.",
        )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """This comes before the first conftest.py imports the code under test."""
    _set_up(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    _set_up(config, config.option)


def _set_up(config: pytest.Config, options: object) -> None:
    is_wanted = getattr(options, "shmprof", False) or getattr(options, "shmprof_affected", None)
    if is_wanted and not config.pluginmanager.has_plugin("shmprof-session"):
        from shmprof.pytest_plugin.session import Session

        config.pluginmanager.register(Session(config, options), "shmprof-session")
