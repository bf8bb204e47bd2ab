"""The `shmprof` command group."""

import importlib

import click

# The summaries stand here so that --help imports no command.
JOBS = {
    "Build a program for measuring": {
        "cc": "Run clang or GCC, and link with shmprof.",
        "cargo": "Run cargo, and link with shmprof.",
        "go": "Run go with coverage, and link with shmprof.",
        "flags": "Print flags for a build that cannot use those wrappers.",
    },
    "Collect counts": {
        "run": "Run a command, and count what it and its children run.",
        "daemon": "Keep the counts of services, while they run and afterwards.",
        "attach": "Start collecting from a running process.",
        "ps": "List the processes that the daemon collects from.",
        "size": "Print how much memory to supply to a sandbox with no daemon.",
    },
    "Read coverage and profiles": {
        "report": "Show coverage, check a change, or list dead code.",
        "show": "Show each program's busiest functions.",
        "top": "Watch the most called functions.",
        "serve": "Show live coverage in a browser, and answer Prometheus.",
        "export": "Write lcov, Cobertura, a profile for PGO, or another format.",
    },
    "Tell tests and requests apart": {
        "window": "Keep what ran between two moments.",
        "affected": "Print the tests to run again after a change.",
    },
    "Keep and combine counts": {
        "snapshot": "Save the daemon's counts in a file.",
        "merge": "Add up snapshots and the compilers' own profiles.",
        "subtract": "Save what ran between two snapshots.",
        "forget": "Delete counts from the daemon.",
    },
    "Collect from many hosts": {
        "push": "Send this host's new counts to a store, such as a bucket.",
        "pull": "Add up what hosts have pushed into one snapshot.",
        "sql": "Print a query over a store, for DuckDB or ClickHouse.",
        "compact": "Merge a store's old pushes.",
        "cursor": "See how far behind each store is, or retire one.",
    },
    "Get help": {
        "doctor": "Say why a profile is empty, and what to type next.",
        "completion": "Print the script that completes commands in a shell.",
    },
}
COMMANDS = [name for summaries in JOBS.values() for name in summaries]


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, summaries in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), text) for name, text in summaries.items()])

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
    """Live, exact coverage and PGO counters from running processes.

    `shmprof COMMAND --help` describes each command. To start with:

    \b
      shmprof cc --coverage gcc main.c -o main
      shmprof run -- ./main
      shmprof report
    """
