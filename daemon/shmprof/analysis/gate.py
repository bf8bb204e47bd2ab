"""Why a report fails. Every view states all of the reasons, so that none looks like a pass."""

from collections.abc import Iterator

from shmprof.mapping.remarks import Remarks
from shmprof.mapping.totals import Share
from shmprof.protocol.errors import ShmprofError


def incomplete(remarks: Remarks) -> Iterator[ShmprofError]:
    if remarks.gaps:
        yield ShmprofError("the counts are not complete", "See the losses, or leave out --strict.")


def too_few_lines(lines: Share, minimum: float | None) -> Iterator[ShmprofError]:
    if minimum and (lines.percent or 0) < minimum:
        yield ShmprofError(
            f"{lines} of the lines ran, and --fail-under asks for {minimum:g}%",
            "--html DIR shows those that did not.",
        )
