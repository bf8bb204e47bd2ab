"""The help and the usage errors of `shmprof cc`. `main` starts the real thing without click."""

import click


@click.command("cc", context_settings={"allow_interspersed_args": False})
@click.option("--coverage", is_flag=True, help="Add the flags for source coverage.")
@click.option("--pgo", is_flag=True, help="Add the flags for profile-guided optimisation.")
@click.option("--threads", is_flag=True, help="Count exactly, and cheaply, under threads.")
@click.option(
    "--no-map", is_flag=True, help="Leave the map out, so reports need the build's files."
)
@click.argument("words", nargs=-1, metavar="COMPILER [ARG]...")
def command(coverage: bool, pgo: bool, threads: bool, no_map: bool, words: tuple[str, ...]) -> None:
    """Run clang or GCC so that what it links can attach.

    Without --coverage or --pgo, pass the usual profile flags yourself. A call that links no
    profiled code is left alone. Every call can include <shmprof.h>.

    \b
    The flags that it adds:
      --coverage clang  -fprofile-instr-generate -fcoverage-mapping
      --pgo clang       -fprofile-generate
      --coverage gcc    --coverage
      --pgo gcc         -fprofile-generate -ftest-coverage
    GCC also gets -frecord-gcc-switches -fdata-sections.

    Give --coverage before the compiler. After it, it is the compiler's own option, with which
    clang makes gcov counters. Those attach too, but use only one of the two.

    To wrap only CMake's links, set CMAKE_C_LINKER_LAUNCHER to "shmprof;cc", put the profile flags
    in CMAKE_C_FLAGS, and do the same for CXX. For gcov counters those flags are --coverage
    -fdata-sections. With "shmprof;cc;--threads", add -fprofile-update=atomic. To include
    <shmprof.h>, add the output of `shmprof flags cflags`.

    \b
    Examples:
      shmprof cc --coverage clang -O2 server.c -o server
      shmprof cc --coverage --threads clang -O2 server.c -o server
      make CC="shmprof cc --pgo gcc"
    """
    raise click.UsageError(
        "Give --coverage, --pgo or neither, perhaps --threads or --no-map, and then the compiler."
    )
