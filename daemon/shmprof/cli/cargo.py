"""The help and the usage errors of `shmprof cargo`. `main` starts the real thing without click."""

import click


@click.command("cargo", context_settings={"allow_interspersed_args": False})
@click.option("--coverage", is_flag=True, help="Instrument the workspace's crates for coverage.")
@click.option("--pgo", is_flag=True, help="Instrument all crates for profile-guided optimisation.")
@click.option("--threads", is_flag=True, help="Count exactly, and cheaply, under threads.")
@click.option(
    "--no-map", is_flag=True, help="Leave the map out, so reports need the build's files."
)
@click.argument("arguments", nargs=-1, metavar="ARG...")
def command(
    coverage: bool, pgo: bool, threads: bool, no_map: bool, arguments: tuple[str, ...]
) -> None:
    """Run cargo so that what it links can attach.

    Without --coverage or --pgo, set the usual profile flags yourself. A change of mode rebuilds
    what it has to. RUSTC_WRAPPER is replaced for the call, so sccache is not used.

    To count the C that build scripts compile, wrap their compiler too, as in the last example. With
    GCC, rustc's linker (cc, unless you set another) must be of the same version. A build script or
    a macro from outside the workspace cannot link such code, so give those a plain compiler with
    HOST_CC and --target.

    \b
    Examples:
      shmprof cargo --coverage build
      shmprof cargo --coverage --threads build --release
      shmprof run -- shmprof cargo --coverage test
      CC="shmprof cc --coverage gcc" shmprof cargo --coverage build
    """
    raise click.UsageError(
        "Give --coverage, --pgo or neither, perhaps --threads or --no-map, "
        "and then cargo's arguments."
    )
