"""Control flow of every kind, of which some ways are taken and some are not."""

import asyncio
import contextlib
import functools
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import json  # noqa: F401

TABLE = {
    "a": len("a"), "b": len("b"),
    "c": len("c"),
    **{str(number): number for number in range(3) if number},
}  # fmt: skip


def traced(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


@traced
@traced
def conditions(a, b):
    if a and b:
        result = 1
    elif (
        a
        or b  # on a line of its own
    ):  # fmt: skip
        result = 2
    else:
        result = 3
    if result > 5:
        result = -1
    return result if a else -result


def ends_in_a_condition(a):
    if a:
        print(end="")


def one_line(a): return a  # fmt: skip


def never_called(a): return a  # fmt: skip


def loops(items):
    for item in items:
        if item < 0:
            continue
        if item > 10:
            break
    else:
        item = 0
    while item > 8:
        item -= 1
    while True:
        item += 1
        if item > 9:
            break
    for _ in range(3): item += 1  # noqa: E701  # fmt: skip
    return [
        twice * 2
        for twice in items
        if twice
    ]  # fmt: skip


def fail(error):
    if error:
        raise error


def exceptions(error):
    try:
        fail(error)
    except KeyError:
        result = "key"
    except (ValueError, TypeError) as caught:
        result = str(caught)
    except OSError:
        return "never"
    else:
        result = "none"
    finally:
        if error is None:
            print(end="")
    return result


def groups():
    try:
        raise ExceptionGroup("both", [KeyError(), ValueError()])
    except* KeyError:
        print(end="")
    except* ValueError:
        print(end="")


def contexts(leave, error):
    for _ in range(2):
        with contextlib.suppress(KeyError), contextlib.nullcontext():
            if leave:
                return 1
            if fail(error):
                print("never")
    with contextlib.nullcontext():
        if error:
            print(end="")


def matching(value):
    match value:
        case [first, *_] if first:
            return first
        case {"key": found}:
            return found
        case str() | bytes():
            pass
        case 99:
            return None


def numbers(limit):
    try:
        for number in range(limit):
            if (yield number):
                yield from range(2)
    finally:
        print(end="")


def recursive(depth):
    if depth:
        recursive(depth - 1)
    return depth


class Shape:
    """Its docstring is no statement."""

    sides = 0
    if sides:
        corners = sides

    class Inner: ...

    @property
    def size(self):
        """Nor is this."""
        return self.sides

    @size.setter
    def size(self, value):
        self.sides = value

    def excused(self, a):
        if a:  # pragma: no branch
            a += 1
        if not a:  # pragma: no cover
            a += 2
        return a

    def __del__(self):
        self.sides = None


async def ticks(count):
    for tick in range(count):
        await asyncio.sleep(0)
        yield tick


async def waits():
    async for tick in ticks(3):
        if tick == 7:
            break
    async with contextlib.AsyncExitStack():
        if tick:
            await asyncio.sleep(0)
    task = asyncio.ensure_future(asyncio.Event().wait())
    await asyncio.sleep(0)
    task.cancel()
    try:
        await task
    except asyncio.CancelledError:
        return [tick async for tick in ticks(2)]


def main():
    for a, b in [(1, 1), (0, 1), (0, 1)]:
        conditions(a, b)
    ends_in_a_condition(0)
    one_line(1)
    loops([1, -1, 0])
    loops([11])
    for error in (None, KeyError(), TypeError(), ZeroDivisionError()):
        with contextlib.suppress(ZeroDivisionError):
            exceptions(error)
    groups()
    contexts(True, None)
    contexts(False, None)
    contexts(False, KeyError())
    for value in ([1], [0], "text", 5):
        matching(value)
    list(numbers(2))
    abandoned = numbers(5)
    next(abandoned)
    abandoned.send(True)
    abandoned.close()
    thread = threading.Thread(target=recursive, args=[4])
    thread.start()
    thread.join()
    shape = Shape()
    shape.excused(shape.size + 1)
    del shape
    asyncio.run(waits())
    return sorted(TABLE, key=lambda key: -TABLE[key]), sum(n for n in range(4) if n % 2)


main()
