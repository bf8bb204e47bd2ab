"""`shmprof flags`"""

import shlex

import click

from shmprof.cli.main import say
from shmprof.toolchain import flags
from shmprof.toolchain.invocation import Invocation
from shmprof.toolchain.library import find_library, find_lto_tail
from shmprof.toolchain.linking import Gcov, additions


@click.command("flags")
@click.argument("which", type=click.Choice(["cflags", "libs"]))
@click.option(
    "--compiler",
    default="",
    metavar="COMMAND",
    help="The compiler, with its --target, -fuse-ld, -flto or --coverage. Default: clang.",
)
@click.option("--threads", is_flag=True, help="Count exactly under threads, with atomics.")
def command(which: str, compiler: str, threads: bool) -> None:
    """Print flags for a build that cannot wrap its linker.

    Add the usual profile flags yourself. The libs must come after every other object and library.
    A host with no counters of its own can link them too, to call shmprof_connect or to attach for
    its plugins.

    For GCC, LTO, another target or clang's own --coverage, give the same --compiler to both cflags
    and libs, and likewise --threads. The binary gets no map, so reports will need it. Without
    --threads, its counters are taken to be plain ones, which threads race on.

    The output is quoted for a makefile. If shmprof's own path has a space, a shell needs `eval`.

    \b
    Example:
      clang -fprofile-instr-generate -fcoverage-mapping $(shmprof flags cflags) \\
          main.c $(shmprof flags libs)
    """
    invocation = Invocation(compiler.split() or ["clang"])
    gcov = Gcov.GCC if invocation.is_gcc else Gcov.CLANG if invocation.is_gcov else None
    if which == "cflags":
        for_gcov = [flags.GCOV_COMPILE_OPTION] if gcov else []
        for_gcov = flags.clang_gcov_options(invocation.target) if gcov == Gcov.CLANG else for_gcov
        atomic = [flags.ATOMIC_OPTION] if threads else []
        atomic += ["-mllvm", flags.LLVM_ATOMIC] if threads and not invocation.is_gcc else []
        click.echo(shlex.join(["-isystem", flags.INCLUDE, *for_gcov, *atomic]))
        return
    first, last = additions(invocation, gcov)
    if threads:
        say(
            "note",
            "flags cannot give threads lanes, which takes a rewrite after the link. The counters "
            "will be atomic: exact, but several times slower than with `shmprof cc --threads`",
        )
        last.append(find_library(invocation.target_compiler, invocation.target, flags.EXACT_NAME))
    if gcov:
        first.append(flags.GCOV_COMPILE_OPTION)  # with LTO, the link compiles
    elif invocation.enables("lto"):
        last.append(find_lto_tail(invocation.target_compiler))
    click.echo(shlex.join([*first, *last]))
