"""
Giving each thread its own counters, by rewriting a linked binary.

Every atomic increment `lock add ..., counter(%rip)` becomes `add ..., %gs:lane(%rip)`, which has
the same length, so nothing moves. `lane` is the counter's place in lane 0 of an area that is added
to the binary's zeroed end. client/c/core/lanes.h describes the area. An increment that is left
alone stays a correct atomic one on the compiler's own counter.

The area is 129 times the counters' size, and Linux refuses to start a binary whose zeroed end is
larger than the machine's memory and swap, unless vm.overcommit_memory is 1. In a memfd, a thread
takes a page for each page of counters that it touches. In any other region, all pages of a lane are
allocated when it is first used. Each fork makes one pass over the lanes that have been used, and a
program that is not attached adds them up before it writes its stock profile.
"""

import os
import shutil
import tempfile
from dataclasses import dataclass

import numpy as np
from elftools.common.exceptions import ELFError

from shmprof.elf import obstacles
from shmprof.elf.binary import Binary, inspect_binary
from shmprof.elf.counters import summed_counters
from shmprof.elf.image import Image, ObstacleError, find_functions
from shmprof.elf.instructions import (
    DISPLACEMENT_AT,
    GS_PREFIX,
    LOCK_PREFIX,
    Additions,
    Mask,
    find_additions,
    find_instructions,
    starting_with,
    words_at,
)
from shmprof.elf.record import KINDS, Linked, Record, encode_record, read_record
from shmprof.protocol.region import LANE_PAGE, ROW_PAGES

_ROW = ROW_PAGES * LANE_PAGE
_REACH = 1 << 31  # of a displacement


@dataclass(frozen=True)
class _Area:
    """The lanes for one kind of counter, and the increments that go there."""

    counters: range
    start: int
    increments: Additions

    @property
    def end(self) -> int:
        return self.start + (self.counters.stop - self.counters.start) * ROW_PAGES


def add_lanes(binary: Binary, exact: Linked) -> Record:
    """
    Replace the file by one with lanes, and return its record. If it cannot have any, the file stays
    as it is, and the result has the obstacle. `exact` is what a search for bytes has found.
    """
    try:
        image = Image.read(binary.path)
        starts, ends = find_functions(binary, image)
        is_start = find_instructions(image.code, starts - image.start, ends - image.start)
        if obstacles.uses_gs(binary, image, is_start):
            return Record(exact | Linked.FORBIDS_LANES, obstacle="its code uses the GS segment")
        exact &= ~_kinds_with_plain_increments(binary, image, is_start)
        if ".rela.text" in binary.sections:
            raise ObstacleError(
                "it keeps its relocations for a later tool, which would undo the lanes"
            )
        is_host = obstacles.has_starter(binary)
        if is_host and (bypass := obstacles.find_bypass(binary)):
            raise ObstacleError(bypass)
        areas = _plan(binary, image, is_start, exact)
        record = _record_of(areas, image, exact | Linked.HOSTS_LANES if is_host else exact)
        _replace(binary, image, list(areas.values()), record)
    except ObstacleError as obstacle:
        return Record(exact, obstacle=str(obstacle))
    except (ELFError, ValueError) as error:
        return Record(exact, obstacle=f"its headers cannot be understood ({error})")
    return record


def _into(counters: range, image: Image, additions: Additions) -> Additions:
    offsets = additions.targets + image.start - counters.start
    return additions.only((offsets >= 0) & (offsets < 8 * len(counters)) & (offsets % 8 == 0))


def _kinds_with_plain_increments(binary: Binary, image: Image, is_start: Mask) -> Linked:
    """Those that a search takes for atomic, because the instruction before ends like a prefix."""
    before_start = np.append(is_start[1:], False)
    suspects = starting_with(image.code, before_start, LOCK_PREFIX)
    lookalikes = find_additions(image.code, suspects, LOCK_PREFIX)
    kinds = summed_counters(binary).items()
    return Linked(sum(kind for kind, span in kinds if len(_into(span, image, lookalikes).starts)))


def _plan(binary: Binary, image: Image, is_start: Mask, exact: Linked) -> dict[Linked, _Area]:
    additions = find_additions(
        image.code, starting_with(image.code, is_start, LOCK_PREFIX), LOCK_PREFIX
    )
    areas, end = {}, -(-image.end // LANE_PAGE) * LANE_PAGE
    for kind, counters in summed_counters(binary).items():
        if len((increments := _into(counters, image, additions)).starts):
            areas[kind] = _Area(counters, end, increments)
            end = areas[kind].end
    if exact and not areas:
        raise ObstacleError("none of its increments is an instruction that shmprof can rewrite")
    if areas and end - image.start >= _REACH:
        counters_size = sum(8 * len(area.counters) for area in areas.values())
        raise ObstacleError(
            f"it is too large: the lanes for its {counters_size / 1e6:.1f} MB of counters would "
            "end more than 2 GiB from its code"
        )
    return areas


def _record_of(areas: dict[Linked, _Area], image: Image, flags: Linked) -> Record:
    if not areas:
        return Record(flags)
    llvm, gcov = (areas[kind].start if kind in areas else 0 for kind in KINDS)
    starts = image.start + np.concatenate([area.increments.starts for area in areas.values()])
    return Record(flags, (llvm, gcov), int(starts.min()), int(starts.max()), len(starts))


def _rewritten(image: Image, areas: list[_Area]) -> bytearray:
    code = bytearray(image.code)
    for area in areas:
        starts, ends, targets = area.increments
        rows, within = np.divmod(targets + image.start - area.counters.start, LANE_PAGE)
        np.frombuffer(code, np.uint8)[starts] = GS_PREFIX
        lanes = area.start - image.start + rows * _ROW + within
        words_at(code)[starts + DISPLACEMENT_AT] = lanes - ends
    return code


def _replace(binary: Binary, image: Image, areas: list[_Area], record: Record) -> None:
    edits: list[tuple[int, bytes | bytearray]] = [
        (image.offset, _rewritten(image, areas)),
        encode_record(binary, record),
    ]
    edits += image.grown_to(areas[-1].end) if areas else []
    path = os.path.realpath(binary.path)
    with tempfile.TemporaryDirectory(prefix=".shmprof-", dir=os.path.dirname(path)) as directory:
        copy = shutil.copy(path, os.path.join(directory, "binary"))
        with open(copy, "r+b") as file:
            for offset, data in edits:
                file.seek(offset)
                file.write(data)
        if not _is_right(copy, image, areas, record):
            raise ObstacleError("the rewritten file failed its check, which is a fault in shmprof")
        os.replace(copy, path)


def _is_right(path: str, before: Image, areas: list[_Area], record: Record) -> bool:
    """Reads the new file afresh, and undoes the rewrite to see whether the old code comes back."""
    binary, after = inspect_binary(path), Image.read(path)
    if not binary or read_record(binary) != record:
        return False
    code = bytearray(after.code)
    for area in areas:
        starts, ends, targets = find_additions(after.code, area.increments.starts, GS_PREFIX)
        rows, within = np.divmod(targets + after.start - area.start, _ROW)
        if not (
            before.end <= area.start < area.end <= after.end
            and np.array_equal(ends, area.increments.ends)
            and (within < LANE_PAGE).all()
        ):
            return False
        np.frombuffer(code, np.uint8)[starts] = LOCK_PREFIX
        counters = area.counters.start - after.start + rows * LANE_PAGE + within
        words_at(code)[starts + DISPLACEMENT_AT] = counters - ends
    return code == before.code
