"""Which function each slot of a Python module belongs to."""

import numpy as np

from shmprof.languages.python.module import Function
from shmprof.profile.arrays import Indices
from shmprof.protocol.fields import Fields
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.outline import Slots


def slot_owners(manifest: Manifest, numbered: list[Function]) -> dict[str, Indices]:
    """
    For a manifest that `decode` took. A line belongs to its innermost function. The first line of a
    body belongs to none, since it may be the line of the `def` too, which runs without a call.
    """
    body, layout = Fields.unpack(manifest.body()), manifest.layout
    numbers = {function[1:]: number for number, function in enumerate(numbered)}
    places = [tuple(item[1:]) for item in body.list_of("functions", list)]
    slots = Slots(len(body.get("lines", bytes)), len(places))
    owners = np.full(slots.total, -1, np.int64)
    lines = owners[: slots.ran.stop]
    for (_, start, last), number in sorted(numbers.items()):
        lines[start : last + 1] = number
        lines[start : start + 1] = -1
    own = np.array([numbers[place] for place in places], np.int64)
    owners[slots.calls.start :] = np.resize(own, slots.total - slots.calls.start)

    def fitted(name: str) -> Indices:
        cells = layout.lengths[name] * (8 if name in layout.marks else 1)
        return np.append(owners, np.full(cells, -1))[:cells]

    return {name: fitted(name) for name in layout.lengths}
