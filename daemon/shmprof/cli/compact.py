"""`shmprof compact`"""

import re

import click

from shmprof.cli.main import say
from shmprof.cli.store_options import parse_moment, place_option, require_extra, seconds
from shmprof.fleet.keys import day_of
from shmprof.fleet.place import Place
from shmprof.protocol.errors import ShmprofError


def _before(context: click.Context, parameter: click.Parameter, value: str | None) -> int | None:
    """Elsewhere `6m` is six minutes. Here it may well mean months, and cannot be undone."""
    if re.fullmatch(r"[\d.]+ ?m( ago)?", (value or "").strip()):
        raise click.BadParameter("`m` could be minutes or months: give days, such as 180d")
    return parse_moment(context, parameter, value)


@click.command("compact")
@place_option("--store")
@click.option(
    "--before",
    required=True,
    callback=_before,
    metavar="T",
    help="Merge the days, in UTC, that have ended by then: ISO 8601, or an age such as 2d.",
)
@click.option(
    "--grace",
    callback=seconds,
    default="1h",
    show_default=True,
    metavar="DURATION",
    help="The longest that a query takes. Merged objects stay twice as long, until a later run.",
)
def command(place: Place, before: int, grace: float) -> None:
    """Merge a store's old pushes into a few objects for each day or month.

    Totals stay the same. It is safe to kill, and to run beside `push`, `pull` or itself. A merged
    day can be selected only whole, and needs a shmprof that has this command.

    It needs the right to delete, and room in $TMPDIR for about twice a month's merged objects. It
    also drops the descriptions of builds that only expired days used, unless the store has pushes
    from the first release. An object that cannot be read is named and left in place, and the exit
    status is then 1.

    --grace must be longer than any SQL query takes, plus the difference between this machine's
    clock and the store's. With --grace 0 one run does it all, which is safe while nobody runs SQL.

    \b
    Example, once a day:
      shmprof compact --store s3://profiles/prod --before 2d
    """
    require_extra("obstore", "pyarrow")
    from shmprof.fleet.compaction.run import compact

    done = compact(place, before, grace)
    packed = f"Merged {_some(done.merged, 'object')} of {_some(done.days, 'day')}."
    click.echo(packed if done.days else f"No day before {day_of(before)} has anything to merge.")
    if done.months:
        click.echo(f"Merged the days of {_some(done.months, 'month')}.")
    if done.deleted:
        click.echo(f"Deleted {_some(done.deleted, 'object')}.")
    if done.waiting:
        waiting = _some(done.waiting, "object")
        click.echo(
            f"Later runs will delete {waiting}, in up to two steps with the grace before each."
        )
    if done.dropped:
        click.echo(f"Dropped {_some(done.dropped, 'object')} that nothing refers to.")
    for failure in done.failures:
        say("warning", failure)
    if done.failures:
        raise ShmprofError(
            f"some of {place} cannot be read, and is left as it is",
            "Restore the objects that are named above, or delete those that a host pushed.",
        )


def _some(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"
