"""Named counters behind the interface of a language."""

from dataclasses import replace

import numpy as np

from shmprof.languages.base import Language
from shmprof.languages.metrics.module import decode
from shmprof.mapping.listing import Functions
from shmprof.profile.series import Series


class Reader(Language):
    title = "named"

    def functions(self, series: Series) -> Functions:
        """
        Each metric stands as a function, with its value or its number of observations. A gauge's
        value is no count, so it has its number of running processes.

        `show --json` adds a `total`, which is a counter's value or the sum of the observations, as
        text with every digit. A gauge has `values`, each with a `pid` or null and a `value`.
        """
        one = decode(series, self.snapshot.manifests[series.layout.build])
        if one.levels:
            measure, count = "processes", len(one.levels.running)
        else:
            measure, count = "count", sum(one.buckets) if one.buckets else int(one.total)
        listed = Functions.of(f"a named {one.kind}", measure, [str(one)], [count])
        owners = {
            name: np.zeros(length, np.int64) for name, length in series.layout.lengths.items()
        }
        return replace(listed, owners=owners.copy, metric=one)
