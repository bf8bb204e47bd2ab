"""The reader's half of the language."""

import functools

from shmprof.languages.base import Language
from shmprof.mapping.build_map import BuildMap, Release
from shmprof.mapping.coverage import FileCoverage, Function, as_rows
from shmprof.mapping.listing import Functions, Located
from shmprof.protocol.fields import Fields
from shmprof.protocol.packed_map import SourceFile


class Reader(Language):
    title = "Tally"

    def _decode(self, series):
        body = Fields.unpack(self.snapshot.manifests[series.layout.build].body())
        names, lines = body.list_of("names", str), body.list_of("lines", int)
        counts = series.segments["counters"][: len(names)].tolist()
        return SourceFile(*body.get("file", list)), names, lines, counts

    def functions(self, series):
        file, names, lines, counts = self._decode(series)
        located = [Located(at, name, file, lines[at]) for at, name in enumerate(names)]
        return Functions.of(self.title, "calls", names, counts, locate=located.copy)

    def maps(self):
        for series in self.snapshot.by_build():
            file, names, lines, counts = self._decode(series)
            count = functools.partial(_count, list(zip(names, lines, counts, strict=True)))
            yield BuildMap([series], [Release.of(series)], [file], count, names.copy)

    def export(self, rules, remarks, seek_races):
        decoded = map(self._decode, self.snapshot.by_build())
        rows = (row for _, names, _, counts in decoded for row in zip(names, counts, strict=True))
        return "".join(f"{name} {count}\n" for name, count in rows).encode()


def _count(rows, texts):
    functions = [Function(line, name, line, calls, calls > 0) for name, line, calls in rows]
    return {0: FileCoverage(as_rows((row[1:] for row in rows), 2), function_rows=functions)}
