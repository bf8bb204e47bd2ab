"""
Traces: the order in which each process first called a module's functions.

Traces do not add up, so a series keeps a sample. Each has a random id, and the smallest ids stay.
That makes the sample fair, and the same in whatever order series are merged.
"""

from dataclasses import dataclass

import numpy as np

from shmprof.profile.arrays import Words
from shmprof.protocol.errors import MalformedError

# llvm-profdata's own limits.
MAX_TRACES = 100
MAX_TRACE_LENGTH = 10_000


@dataclass(frozen=True)
class Traces:
    """`seen` counts all traces. A step is the number of the word that held a function's ordinal."""

    seen: int
    steps: dict[int, Words]

    @classmethod
    def of(cls, identity: int, places: Words, ordinals: Words) -> "Traces":
        return cls(1, {identity: places[np.argsort(ordinals, kind="stable")][:MAX_TRACE_LENGTH]})

    @classmethod
    def from_words(cls, words: Words) -> "Traces":
        """The words are `seen`, and then each trace's id, length and steps."""
        steps: dict[int, Words] = {}
        at = 1
        while at + 1 < len(words) and len(steps) < MAX_TRACES:
            end = at + 2 + int(words[at + 1])
            steps[int(words[at])], at = words[at + 2 : end], end
        if at != len(words):
            raise MalformedError("a series' traces are cut short")
        return cls(int(words[0]), steps)

    def to_words(self) -> Words:
        parts = [np.array([self.seen % 2**64], np.uint64)]
        for identity, steps in sorted(self.steps.items())[:MAX_TRACES]:
            parts += [np.array([identity, len(steps)], np.uint64), steps]
        return np.concatenate(parts)

    def __add__(self, other: "Traces") -> "Traces":
        steps = self.steps | other.steps
        for identity in self.steps.keys() & other.steps.keys():
            own = self.steps[identity]
            steps[identity] = np.concatenate([own, _without(other.steps[identity], own)])
        return Traces(self.seen + other.seen, dict(sorted(steps.items())[:MAX_TRACES]))

    def __sub__(self, earlier: "Traces") -> "Traces":
        rests = {
            identity: _without(steps, earlier.steps.get(identity, steps[:0]))
            for identity, steps in self.steps.items()
        }
        steps = {identity: rest for identity, rest in rests.items() if len(rest)}
        return Traces(max(self.seen - earlier.seen, len(steps)), steps)


def _without(steps: Words, others: Words) -> Words:
    return steps[~np.isin(steps, others)]
