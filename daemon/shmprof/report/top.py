"""The views of `shmprof top`: lines for a pipe, and a screen."""

import time
from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from shmprof.mapping.remarks import some_of
from shmprof.protocol.processes import Listing
from shmprof.protocol.text import printable
from shmprof.report.processes import loss_lines, process_lines
from shmprof.report.rates import Rate, Rates
from shmprof.report.table import table

_BAR_WIDTH = 12
_NOTHING_RAN = "No function was called."


def _figure(rate: Rate) -> str:
    digits = 1 if rate.per_second < 10 else 0
    return f"{'~' * (rate.measure == 'peak')}{rate.per_second:,.{digits}f}"


def _notes(rates: Rates) -> Iterator[str]:
    yield from loss_lines(rates.losses)
    if any(rate.measure == "peak" for rate in rates.functions):
        yield "~ is a function's busiest counter, where its calls are not known."
    if rates.uncounted:
        yield printable(f"{some_of(rates.uncounted)}: no counts, only whether code has run.")


def top_lines(rates: Rates, most: int | None) -> Iterator[str]:
    yield from process_lines(Listing(rates.processes, []), time.time())
    yield from _notes(rates)
    yield ""
    rows = [[_figure(rate), rate.name, rate.function] for rate in rates.functions[:most]]
    yield from table(["CALLS/S", "NAME", "FUNCTION"], rows, right={0}) if rows else [_NOTHING_RAN]


def _line(text: str, style: str = "") -> Text:
    return Text(text, style, no_wrap=True, overflow="ellipsis")


def top_screen(rates: Rates | None, status: str, height: int, most: int | None) -> RenderableType:
    """Processes and notes each take a quarter of the height at the most."""
    head = [_line(f"shmprof top   {printable(status)}   q quits", "bold"), _line("")]
    if rates is None:
        return Group(*head)
    heading, *processes = process_lines(Listing(rates.processes, []), time.time())
    head.append(_line(heading, "reverse" if processes else ""))
    for lines, style in ((processes, ""), (list(_notes(rates)), "yellow")):
        room = max(height // 4 - 1, 2)
        if len(lines) > room:
            lines[room - 1 :] = [f"and {len(lines) - room + 1} more (`shmprof ps` lists all)"]
        head += [_line(text, style) for text in lines]
    head.append(_line(""))
    if not rates.functions:
        return Group(*head, _line(_NOTHING_RAN))

    shown = rates.functions[: max(min(height - len(head) - 1, most or height), 1)]
    functions = Table(
        Column("CALLS/S", justify="right", no_wrap=True),
        Column("", width=_BAR_WIDTH, style="red"),
        Column("NAME", no_wrap=True, max_width=20),
        Column("FUNCTION", no_wrap=True, ratio=1),
        box=None,
        header_style="reverse",
        pad_edge=False,
        expand=True,
    )
    for rate in shown:
        bar = "━" * round(_BAR_WIDTH * rate.per_second / shown[0].per_second)
        cells = (_figure(rate), bar, rate.name, rate.function)
        functions.add_row(*(_line(printable(cell)) for cell in cells))
    return Group(*head, functions)
