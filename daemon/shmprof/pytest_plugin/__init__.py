"""
Gives each test a window, named by its id, and runs only the tests that a change affects.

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
    add("--shmprof-socket", metavar="PATH", help="Default: as for `shmprof`.")
    add("--shmprof-name", metavar="NAME", help="Only processes with this name.")
    repeated = {
        "label": ("K=V", "Only processes with this label."),
        "source": ("DIR", "The Python code to measure. Default: all that is not installed."),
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
