"""`shmprof sql`"""

import os

import click

from shmprof.cli.store_options import choice_options, place_option
from shmprof.fleet.choice import Choice
from shmprof.fleet.keys import TABLES
from shmprof.fleet.place import Place
from shmprof.fleet.queries import ENGINES, QUERIES, Query, Releases
from shmprof.protocol.source import decode_text


@click.command("sql")
@click.argument("query", type=click.Choice(QUERIES))
@click.option("--engine", type=click.Choice(ENGINES), required=True, help="Whose SQL to write.")
@place_option("--from")
@choice_options
@click.option(
    "--by", default="release", show_default=True, metavar="KEY", help="The label of a release."
)
@click.option("--old", metavar="RELEASE", help="For `changed`: the release to compare with.")
@click.option("--new", metavar="RELEASE", help="For `changed`, or `never-run` in one release.")
@click.option("--details", is_flag=True, help="For `hottest`: add project_path and last_run.")
@click.option(
    "--limit", type=click.IntRange(0), default=0, metavar="N", help="At most this many rows."
)
def command(
    query: str,
    engine: str,
    place: Place,
    choice: Choice,
    by: str,
    old: str | None,
    new: str | None,
    details: bool,
    limit: int,
) -> None:
    """Print a query over a store's Parquet tables.

    They list the hottest functions, those that never ran on any host, and what changed between two
    releases. `counts` and `losses` give those tables' rows, for queries of your own. The query
    holds no keys: the engine uses its own.

    \b
    Example:
      shmprof sql hottest --engine duckdb --from ./store --name web --limit 20
      shmprof sql changed --engine clickhouse --from s3://profiles/prod --old 1.4 --new 1.5
    """
    if query == "changed" and not (old and new and old != new):
        raise click.UsageError("`changed` needs two different releases, as --old and --new.")
    if (old and query != "changed") or (new and query not in ("changed", "never-run")):
        raise click.UsageError(f"`{query}` compares no releases. Select one with --label.")
    if details and query != "hottest":
        raise click.UsageError(f"`{query}` always has all its columns. Leave out --details.")
    if choice.selector.build and query in TABLES:
        raise click.UsageError(f"`{query}` takes no --build. Join its rows with `functions`.")
    texts = (decode_text(os.fsencode(text)).strip() for text in (by, old or "", new or ""))
    releases = Releases(*texts) if new else None
    click.echo(Query(engine, place, choice, releases).render(query, limit, details))
