"""`shmprof daemon`"""

import dataclasses
from typing import Any

import click

from shmprof.daemon.config import BACKINGS, Config, load_config


@click.command("daemon")
@click.option(
    "--socket", metavar="PATH", help="Default: $SHMPROF_SOCKET, the user's, or the system's."
)
@click.option("--attach-socket", metavar="PATH", help="A second socket that can only attach.")
@click.option("--state-dir", metavar="DIR", help="Where counts are kept. Default: by the socket.")
@click.option(
    "--backing", type=click.Choice(BACKINGS), help="The memory of regions. Default: memfd."
)
@click.option("--config", "config_file", metavar="FILE", help="A TOML file. Options override it.")
def command(config_file: str | None, **given: str | None) -> None:
    """Grant regions to processes and keep their counts.

    It stays in the foreground, and saves everything on SIGTERM or Ctrl-C.

    \b
    Example:
      shmprof daemon --socket ./shmprof.sock --backing file
    """
    from shmprof.daemon.service import run_daemon

    config = load_config(config_file) if config_file else Config()
    options: dict[str, Any] = {name: value for name, value in given.items() if value}
    run_daemon(dataclasses.replace(config, **options))
