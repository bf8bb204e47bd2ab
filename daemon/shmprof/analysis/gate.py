"""Why a report fails. Every view states all of the reasons, so that none looks like a pass."""

from collections.abc import Iterator, Mapping

from shmprof.mapping.conventions import StockTotal
from shmprof.mapping.remarks import Remarks
from shmprof.mapping.totals import Share
from shmprof.protocol.errors import ShmprofError


def incomplete(remarks: Remarks) -> Iterator[ShmprofError]:
    if remarks.gaps:
        yield ShmprofError("the counts are not complete", "See the losses, or leave out --strict.")


def total_with_minimum(totals: Mapping[str, StockTotal], name: str) -> StockTotal:
    """A gate that was asked for must not pass for lack of a minimum."""
    if name not in totals or not totals[name].minimum:
        raise ShmprofError(
            f"--fail-under {name} finds no minimum in that tool's settings, or no file for them",
            "Set one there, run this in the project's directory, or give a percentage.",
        )
    return totals[name]


def too_low(total: StockTotal) -> Iterator[ShmprofError]:
    if total.is_too_low:
        yield ShmprofError(
            f"the total is {total.text}, and {total.tool}'s settings ask for {total.minimum:g}%",
            "--html DIR shows what did not run.",
        )


def too_few_lines(lines: Share, minimum: float | None) -> Iterator[ShmprofError]:
    if minimum and (lines.percent or 0) < minimum:
        yield ShmprofError(
            f"{lines} of the lines ran, and --fail-under asks for {minimum:g}%",
            "--html DIR shows those that did not.",
        )
