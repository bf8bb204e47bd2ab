"""A progress bar on a terminal's standard error, for work that turns out to be long."""

import contextlib
import threading
from collections.abc import Collection, Iterator
from typing import TypeVar

T = TypeVar("T")

_PATIENCE_SECONDS = 0.5
_one_at_a_time = threading.Lock()


def with_bar(items: Collection[T], doing: str) -> Iterator[T]:
    """A loop inside another has none."""
    if not _one_at_a_time.acquire(blocking=False):
        yield from items
        return
    done, finished = 0, threading.Event()

    def draw() -> None:
        if finished.wait(_PATIENCE_SECONDS):
            return
        from rich.console import Console
        from rich.progress import Progress, TimeElapsedColumn

        columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(doing, total=len(items))
            while not finished.wait(0.1):
                bar.update(task, completed=done)

    drawer = threading.Thread(target=draw, daemon=True)
    with contextlib.ExitStack() as stack:
        stack.callback(_one_at_a_time.release)
        drawer.start()
        stack.callback(drawer.join)
        stack.callback(finished.set)
        for item in items:
            yield item
            done += 1
