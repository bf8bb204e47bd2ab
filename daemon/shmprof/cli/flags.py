"""`shmprof flags`"""

import shlex

import click

from shmprof.toolchain import flags
from shmprof.toolchain.invocation import Invocation
from shmprof.toolchain.library import find_library, find_lto_tail


@click.command("flags")
@click.argument("which", type=click.Choice(["cflags", "libs"]))
@click.option(
    "--compiler",
    default="",
    metavar="COMMAND",
    help="The compiler, with its --target or -flto. Needed only for those two.",
)
def command(which: str, compiler: str) -> None:
    """Print flags for a build that cannot wrap its linker.

    Add the usual profile flags yourself. The libs must come after every other object and library.

    \b
    Example:
      clang -fprofile-instr-generate -fcoverage-mapping $(shmprof flags cflags) \\
          main.c $(shmprof flags libs)
    """
    if which == "cflags":
        click.echo(shlex.join(["-isystem", flags.INCLUDE]))
        return
    invocation = Invocation(compiler.split() or ["cc"])
    objects = [find_library(invocation.target_compiler, invocation.target)]
    if invocation.enables("lto"):
        objects.append(find_lto_tail(invocation.target_compiler))
    click.echo(shlex.join([flags.BUILD_ID_OPTION, flags.LINKER_OPTIONS, *objects]))
