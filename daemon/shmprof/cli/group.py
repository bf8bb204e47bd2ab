"""The `shmprof` command group."""

import importlib

import click

COMMANDS = ["daemon", "cc", "cargo", "go", "flags", "run", "attach", "size"]
COMMANDS += ["ps", "snapshot", "show", "export", "merge", "subtract", "forget"]
COMMANDS += ["window", "top", "report", "affected", "doctor"]
COMMANDS += ["serve", "push", "pull", "compact", "sql", "cursor", "completion"]


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        name = next((word for word in args if word in COMMANDS), "COMMAND")
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            example = f"shmprof {name} {error.option_name} ..."
            raise click.UsageError(f"Options go after the command: `{example}`.", ctx) from None

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"shmprof.cli.{cmd_name}").command
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="shmprof")
def cli() -> None:
    """Live, exact coverage and PGO counters from running processes."""
