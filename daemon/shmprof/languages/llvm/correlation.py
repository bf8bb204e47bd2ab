"""
The functions of a build for correlation, which keeps them out of the running program.

They are in sections of the binary that are not loaded, or in its debug information.
"""

import codecs
import re

import numpy as np

from shmprof.elf import binary as sections
from shmprof.elf.binary import Binary
from shmprof.languages.llvm import llvm_tools
from shmprof.languages.llvm.module import BITMAP, COUNTERS, Described
from shmprof.languages.llvm.names import Names, key_of
from shmprof.languages.llvm.records import Record
from shmprof.protocol.errors import MalformedError, ShmprofError

_FIRST_WITH_YAML = 16
_PROBE = re.compile(
    rb"^  - Function Name: +(.+)\n(?:    Linkage Name:.*\n)?    CFG Hash: +(\w+)\n"
    rb"    Counter Offset: +(\w+)\n    Num Counters: +(\d+)$",
    re.MULTILINE,
)


def from_sections(binary: Binary, record: Record) -> Described:
    data = binary.read(sections.CORRELATED_RECORDS)
    if len(data) % record.itemsize:
        raise MalformedError(f"the function records in {binary.path} are cut short")
    records = np.frombuffer(data, record).copy()
    for field, section in ((COUNTERS, sections.COUNTERS), (BITMAP, sections.BITMAP)):
        if field in (record.names or ()):
            records[field] -= np.uint64(binary.address_of(section))
    records["address"] = records["first_site"] = 0
    # The linker leaves the record of a function that it has discarded, with no address.
    kept = records[records[COUNTERS] < np.uint64(1 << 62)]
    return Described(kept, Names.decode(binary.read(sections.CORRELATED_NAMES)))


def from_debug_info(binary: Binary, record: Record) -> Described:
    tool = llvm_tools.find("llvm-profdata", binary, _FIRST_WITH_YAML)
    listing = llvm_tools.run(tool, binary, "show", "--show-format=yaml", "--debug-info")
    probes = {int(probe[2], 0): probe for probe in _PROBE.findall(listing)}
    if not probes:
        raise ShmprofError(
            f"the debug information of {binary.path} describes no counters",
            "Build it with -g, and name its unstripped copy with --binary.",
        )
    names = [_unquote(probe[0]) for probe in probes.values()]
    records = np.zeros(len(probes), record)
    records["name"] = np.array([key_of(name) for name in names], np.uint64)
    records["hash"] = np.array([int(probe[1], 0) for probe in probes.values()], np.uint64)
    records[COUNTERS] = list(probes)
    records["length"] = [int(probe[3]) for probe in probes.values()]
    return Described(records, Names.of_list(names))


def _unquote(scalar: bytes) -> bytes:
    """LLVM's YAML has a scalar on one line: plain, or in either kind of quotes."""
    if scalar.startswith(b"'"):
        return scalar[1:-1].replace(b"''", b"'")
    if scalar.startswith(b'"'):
        escape = rb"\\(?:x..|u....|U........|.)"
        return re.sub(
            escape, lambda m: codecs.decode(m[0], "unicode_escape").encode(), scalar[1:-1]
        )
    return scalar
