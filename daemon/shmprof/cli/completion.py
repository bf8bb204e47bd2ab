"""`shmprof completion`"""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and windows.

    \b
    Examples:
      eval "$(shmprof completion bash)"
      shmprof completion fish > ~/.config/fish/completions/shmprof.fish
    """
    completer = get_completion_class(shell)
    assert completer is not None
    click.echo(completer(context.find_root().command, {}, "shmprof", "_SHMPROF_COMPLETE").source())
