"""`shmprof pull`"""

import click

from shmprof.cli.main import say
from shmprof.cli.options import output_option
from shmprof.cli.reading import save_and_warn
from shmprof.cli.store_options import choice_options, place_option, require_extra
from shmprof.fleet.choice import Choice
from shmprof.fleet.keys import day_of
from shmprof.fleet.place import Place
from shmprof.protocol.errors import ShmprofError
from shmprof.system.output import check_output


@click.command("pull")
@place_option("--from")
@choice_options
@click.option(
    "--without",
    multiple=True,
    metavar="KEY",
    help="Drop this label after selecting, and add up the series that only it told apart.",
)
@click.option(
    "--skip-unreadable",
    is_flag=True,
    help="Write the rest, with a named loss, if some objects cannot be read.",
)
@output_option
def command(
    place: Place, choice: Choice, without: tuple[str, ...], skip_unreadable: bool, output: str
) -> None:
    """Add up what hosts have pushed into one snapshot.

    Each push is selected as a whole, by the time when it was made. --since is inclusive and --until
    is not, so adjacent ranges can be pulled separately and added with `shmprof merge`. A time may
    also be @SECONDS since 1970. With --since, counters that record only that code ran show only
    first runs.

    A compacted day is selected as a whole. A time that would divide one is refused, but an age such
    as 7d moves back to that day's start, with a warning.

    An unreachable store is tried for up to 30 seconds. If any objects cannot be read, this names
    them all and writes nothing.

    \b
    Example:
      shmprof pull --from s3://profiles/prod --name web --since 7d -o web.snapshot
      shmprof export --format profdata -o web.profdata web.snapshot
    """
    require_extra("obstore")
    check_output(output)
    from shmprof.fleet.pull import pull

    def name_unread(key: str, error: ShmprofError) -> None:
        say("warning", f"cannot read {place}/{key}: {error}")

    keys = {key.strip() for value in without for key in value.split(",")}
    pulled = pull(place, choice, keys, name_unread)
    for end, at in pulled.choice.ends.items() - choice.ends.items():
        day = day_of(at)
        say(
            "warning",
            f"{day} is compacted and can be selected only whole, so this is --{end} {day}",
        )
    if pulled.unread and not skip_unreadable:
        raise ShmprofError(
            f"{pulled.unread} of {pulled.unread + pulled.deltas} objects cannot be read",
            "Restore or delete them, or do without their counts with --skip-unreadable.",
        )
    if not pulled.snapshot.series:
        for loss in pulled.snapshot.losses:
            say("warning", loss)
        raise ShmprofError(
            f"no counts in {place} match",
            "Check each selector: a pull with none has all that there is. A push belongs to the "
            "moment when it was made, in UTC.",
        )
    save_and_warn(pulled.snapshot, output)
