"""Python files as coverage.py's data file."""

import os
import tempfile
from collections.abc import Mapping

from shmprof.languages.python.module import Arc, SourceFile
from shmprof.mapping.remarks import LeftOut, Remarks, some_of


def encode_coveragepy(files: Mapping[str, SourceFile], remarks: Remarks) -> bytes:
    """It holds raw lines or arcs, which the coverage.py that reads it makes sense of."""
    from coverage import CoverageData

    if garbled := [path for path in files if not _is_text(path)]:
        remarks.gaps.append(LeftOut(f"{some_of(garbled)}, since coverage.py needs paths in UTF-8"))
    kept = {path: file for path, file in sorted(files.items()) if _is_text(path)}
    with tempfile.TemporaryDirectory(prefix="shmprof-") as directory:
        data = CoverageData(os.path.join(directory, "data"))
        if all(file.arcs is not None for file in kept.values()):
            data.add_arcs({path: _arcs_for_all_lines(file) for path, file in kept.items()})
        else:
            data.add_lines({path: list(+file.hits) for path, file in kept.items()})
        data.touch_files(list(kept))
        data.write()
        with open(data.data_filename(), "rb") as saved:
            return saved.read()


def _is_text(path: str) -> bool:
    return not any("\ud800" <= char <= "\udfff" for char in path)


def _arcs_for_all_lines(file: SourceFile) -> list[Arc]:
    """coverage.py knows of a line only through an arc, if need be from the line to itself."""
    arcs = list(file.arcs or ())
    reached = {line for arc in arcs for line in arc}
    return arcs + [(line, line) for line in +file.hits if line not in reached]
