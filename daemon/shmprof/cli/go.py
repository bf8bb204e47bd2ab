"""The help and the usage errors of `shmprof go`. `main` starts the real thing without click."""

import click


@click.command(
    "go", context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True}
)
@click.argument("arguments", nargs=-1, metavar="build|install|run|test ARG...")
def command(arguments: tuple[str, ...]) -> None:
    """Run go with coverage, so that what it links can attach.

    It takes go's own arguments. As with `go build -cover`, the main module's packages are counted,
    unless -coverpkg names others.

    \b
    Examples:
      shmprof go build -o server ./cmd/server
      shmprof run -- shmprof go test ./...
    """
    raise click.UsageError("Give build, install, run or test, and then its arguments.")
