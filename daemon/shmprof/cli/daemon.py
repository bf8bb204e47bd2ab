"""`shmprof daemon`"""

import click

from shmprof.daemon.config import BACKINGS, expand_path, load_config


def _expanded(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    """A shell leaves the ~ in --state-dir=~/state alone."""
    try:
        return value and expand_path(value)
    except ValueError as error:
        raise click.BadParameter(f"it {error}") from None


@click.command("daemon")
@click.option(
    "--socket", metavar="PATH", help="Default: $SHMPROF_SOCKET, the user's, or the system's."
)
@click.option("--attach-socket", metavar="PATH", help="A second socket that can only attach.")
@click.option(
    "--state-dir",
    metavar="DIR",
    callback=_expanded,
    help="Where counts are kept. Default: by the socket.",
)
@click.option(
    "--backing", type=click.Choice(BACKINGS), help="The memory of regions. Default: memfd."
)
@click.option("--config", "config_file", metavar="FILE", help="A TOML file. Options override it.")
@click.option("--check", is_flag=True, help="Only read the config, and say what is wrong with it.")
def command(config_file: str | None, check: bool, **given: str | None) -> None:
    """Grant regions to processes and keep their counts.

    It stays in the foreground, and saves everything on SIGTERM or Ctrl-C.

    \b
    Examples:
      shmprof daemon --socket ./shmprof.sock --backing file
      shmprof daemon --check --config /etc/shmprof/shmprof.toml
    """
    if not check:
        from shmprof.daemon.service import run_daemon

        run_daemon(config_file, {name: value for name, value in given.items() if value})
    elif config_file:
        load_config(config_file)
        click.echo(f"{click.format_filename(config_file)} is a valid config.")
    else:
        click.echo("No file is named with --config, so the daemon would use its defaults.")
