"""`shmprof flags`"""

import shlex

import click

from shmprof.toolchain import flags
from shmprof.toolchain.invocation import Invocation
from shmprof.toolchain.library import find_lto_tail
from shmprof.toolchain.linking import additions


@click.command("flags")
@click.argument("which", type=click.Choice(["cflags", "libs"]))
@click.option(
    "--compiler",
    default="",
    metavar="COMMAND",
    help="The compiler, with its --target, -fuse-ld or -flto. Default: clang.",
)
def command(which: str, compiler: str) -> None:
    """Print flags for a build that cannot wrap its linker.

    Add the usual profile flags yourself. The libs must come after every other object and library.

    \b
    Example:
      clang -fprofile-instr-generate -fcoverage-mapping $(shmprof flags cflags) \\
          main.c $(shmprof flags libs)
    """
    invocation = Invocation(compiler.split() or ["clang"])
    if which == "cflags":
        for_gcc = [flags.GCOV_COMPILE_OPTION] if invocation.is_gcc else []
        click.echo(shlex.join(["-isystem", flags.INCLUDE, *for_gcc]))
        return
    first, last = additions(invocation, has_gcov=invocation.is_gcc)
    if invocation.is_gcc:
        first.append(flags.GCOV_COMPILE_OPTION)  # with LTO, the link compiles
    elif invocation.enables("lto"):
        last.append(find_lto_tail(invocation.target_compiler))
    click.echo(shlex.join([*first, *last]))
