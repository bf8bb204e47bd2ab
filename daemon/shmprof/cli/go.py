"""The help and the usage errors of `shmprof go`. `main` starts the real thing without click."""

import click


@click.command(
    "go", context_settings={"allow_interspersed_args": False, "ignore_unknown_options": True}
)
@click.argument("arguments", nargs=-1, metavar="build|install|run|test ARG...")
def command(arguments: tuple[str, ...]) -> None:
    """Run go with coverage, so that what it links can attach.

    It takes go's own arguments. As with `go build -cover`, the main module's packages are counted,
    unless -coverpkg names others. The target must be linux/amd64 or linux/arm64. cgo and -race
    work, but C code is not counted.

    It passes -cover -covermode=atomic and its own -toolexec, and shares Go's build cache with other
    builds. It refuses another -covermode or -toolexec, -linkshared, gccgo, and every -buildmode but
    exe and pie. With -trimpath, source files are recorded under their import paths.

    Unless you give these options yourself, `test` adds -coverpkg for each module of the workspace
    and each that `replace` finds in a directory, and -count=1 if there is something to attach to.

    \b
    Examples:
      shmprof go build -o server ./cmd/server
      shmprof run -- shmprof go test ./...
    """
    raise click.UsageError("Give build, install, run or test, and then its arguments.")
