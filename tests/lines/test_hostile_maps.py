"""A damaged, cyclic or huge map is refused at once, and spoils no other build."""

import time
import zlib
from pathlib import Path

import msgpack
import pytest

from shmprof.formats.export import to_lines
from shmprof.profile.snapshot import merge
from shmprof.profile.snapshot_file import encode_snapshot, load
from shmprof.protocol.fields import pack
from tests.support.commands import error_of, shmprof
from tests.support.compilers import CLANG
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.maps import packed_map, unpacked_map, with_map
from tests.support.python import write

DAMAGED, TOO_MUCH = "its map is damaged", "more lines or paths than any program"
MOST_SECONDS = 5  # of processor time

# Its decision has 2**11 paths, so that its bitmap has room for those of others.
DECISION = " && ".join(["(count > 0 || words)"] * 10)
SOURCE = f"int main(int count, char **words) {{\n    return !({DECISION});\n}}\n"


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """Two programs with a function each, and a third that stays as it is."""
    found = {}
    compilers = {"llvm": [CLANG, "-fcoverage-mcdc"], "gcc": [Gcc(MAIN_GCC).cc]}
    for name, compiler in (compilers | {"other": [CLANG]}).items():
        program = tmp_path_factory.mktemp(name) / name
        shmprof("cc", "--coverage", *compiler, write(f"{program}.c", SOURCE), "-o", program)
        shmprof("run", "-o", f"{program}.snapshot", program)
        found[name] = load(f"{program}.snapshot")
    return found


def numbers(*values):
    data = bytearray()
    for value in values:
        *low, high = (value >> at & 0x7F for at in range(0, value.bit_length() or 1, 7))
        data += bytes([*(one | 0x80 for one in low), high])
    return bytes(data)


# What a range of LLVM's starts with. Its first line follows as a step from that of the one before,
# then its column, its number of further lines, and its last column.
COUNTER, SUM, EXPANSION, DECISION_HEAD, CONDITION = 1, 3, 4, 5 << 3, 6 << 3
BODY = numbers(COUNTER, 1, 1, 2, 2)


def mapping(*views, expressions=()):
    """Each view is a list of ranges in the program's file."""
    head = numbers(len(views), *[1] * len(views), len(expressions))
    head += b"".join(numbers(*terms) for terms in expressions)
    return head + b"".join(numbers(len(view)) + b"".join(view) for view in views)


def expansion(view):
    return numbers(view << 3 | EXPANSION, 0, 1, 0, 2)


def decision(*graph, end=2048):
    """Each condition has the ones that follow if it is true and if it is false, or 0."""
    ranges = [BODY, numbers(DECISION_HEAD, end, len(graph), 0, 1, 1, 1)]
    for number, targets in enumerate(graph, 1):
        ranges.append(numbers(CONDITION, COUNTER, COUNTER, number, *targets, 0, 2, 0, 3))
    return mapping(ranges)


def ladder(rungs):
    """Both arms of each condition lead to the next, so each doubles the number of paths."""
    return decision(*((number + 2,) * 2 for number in range(rungs - 1)), (0, 0))


def with_mapping(snapshot, data):
    files, code = unpacked_map(snapshot)
    record = code["functions"][:8] + len(data).to_bytes(4, "little") + code["functions"][12:28]
    return with_map(snapshot, packed_map(files, code | {"functions": record + data}))


def read_beside_another(snapshots, hostile):
    started = time.process_time()
    coverage, remarks = to_lines(merge([hostile, snapshots["other"]]))
    assert time.process_time() - started < MOST_SECONDS
    files = {Path(path).name: file for path, file in coverage.items()}
    assert files.pop("other.c").lines == {1: 1, 2: 1, 3: 1}
    return files, remarks


def assert_refused(snapshots, hostile, reason):
    files, remarks = read_beside_another(snapshots, hostile)
    assert (files, len(remarks.gaps)) == ({}, 1)
    assert reason in str(remarks.gaps[0])


REFUSED_MAPPINGS = {
    "cut short": (lambda: mapping([BODY])[:-1], DAMAGED),
    "a counter that it lacks": (lambda: mapping([numbers(999 << 2 | 1, 1, 1, 0, 2)]), DAMAGED),
    "a file that it lacks": (lambda: numbers(1, 99, 0, 1) + BODY, DAMAGED),
    "billions of ranges": (lambda: numbers(1, 1, 0, 2**32 - 2) + BODY, DAMAGED),
    "expressions in a circle": (
        lambda: mapping([numbers(SUM, 1, 1, 0, 2)], expressions=[(4 | SUM, 1), (1, SUM)]),
        DAMAGED,
    ),
    "a view that expands itself": (lambda: mapping([BODY, expansion(0)]), DAMAGED),
    "views in a circle": (lambda: mapping([BODY], [expansion(2)], [expansion(1)]), DAMAGED),
    "a view that is expanded twice": (lambda: mapping([expansion(1)] * 2, [BODY]), DAMAGED),
    "lines past 2**31": (lambda: mapping([numbers(COUNTER, 1, 1, 2**31, 2)]), DAMAGED),
    "nearly 2**31 lines": (lambda: mapping([numbers(COUNTER, 1, 1, 2**31 - 2, 2)]), TOO_MUCH),
    "ranges that all overlap": (
        lambda: mapping([numbers(COUNTER, 1, 1, 50_000, 2)] * 100_000),
        TOO_MUCH,
    ),
    "conditions in a circle": (lambda: decision((2, 0), (3, 0), (2, 0)), "goes in a circle"),
    "a condition that it lacks": (lambda: decision((2, 0), (7, 0)), "leads nowhere"),
    "2**1000 paths": (lambda: ladder(1000), "more paths than bits"),
}


@pytest.mark.breadth
@pytest.mark.parametrize("case", REFUSED_MAPPINGS)
def test_a_mapping_of_llvm_is_refused(snapshots, case):
    make, reason = REFUSED_MAPPINGS[case]
    assert_refused(snapshots, with_mapping(snapshots["llvm"], make()), reason)


def nested_ranges():
    columns = range(1, 1_000_001)
    return mapping(
        [b"\1\1\1\2\2", *(b"\1\0" + numbers(n) + b"\1" + numbers(2**21 - n) for n in columns)]
    )


def deep_expression():
    sums = [((number + 1) << 2 | SUM, 0) for number in range(200_000)]
    return mapping([numbers(SUM, 1, 1, 2, 2)], expressions=[*sums, (COUNTER, 0)])


def deep_expansion():
    return mapping([BODY, expansion(1)], *([expansion(n)] for n in range(2, 100_000)), [])


@pytest.mark.parametrize(
    "make", [nested_ranges, deep_expression, deep_expansion, lambda: ladder(10)]
)
@pytest.mark.wide
def test_a_mapping_that_is_only_large_is_read_in_little_time(snapshots, make):
    files, remarks = read_beside_another(snapshots, with_mapping(snapshots["llvm"], make()))
    assert (remarks.gaps, sorted(files["llvm.c"].lines), files["llvm.c"].lines[3]) == (
        [],
        [1, 2, 3],
        1,
    )


# The records of GCC's graphs. A block and a line are steps from the last, with the sign in bit 0.
FUNCTION, BLOCKS, ARCS, LINES = range(4)
FAKE_ON_TREE = 3


def wide_block(size):
    """One block with many arcs that have no counters, which belongs to many lines."""
    arcs = numbers(ARCS, 0, size) + numbers(0, FAKE_ON_TREE) * size
    return arcs + numbers(LINES, 0) + numbers(1, 0, 4) * size + numbers(0)


REFUSED_GRAPHS = {
    "cut short": (lambda data: data[:-1], DAMAGED),
    "billions of blocks": (lambda data: data + numbers(BLOCKS, 2**32 - 1), DAMAGED),
    "billions of arcs": (lambda data: data + numbers(ARCS, 0, 2**32 - 2), DAMAGED),
    "a block that it lacks": (lambda data: data + numbers(ARCS, 0, 1, 9000, 1), DAMAGED),
    "a file that it lacks": (lambda data: data + numbers(LINES, 0, 1, 99, 2, 0), DAMAGED),
    "a function too many": (lambda data: data * 2, DAMAGED),
    "a block on countless lines": (lambda data: data + wide_block(20_000), TOO_MUCH),
}


@pytest.mark.parametrize("case", REFUSED_GRAPHS)
def test_a_graph_of_gcc_is_refused(snapshots, case):
    (change, reason), (files, code) = REFUSED_GRAPHS[case], unpacked_map(snapshots["gcc"])
    code["objects"][0]["graphs"] = change(code["objects"][0]["graphs"])
    assert_refused(snapshots, with_map(snapshots["gcc"], packed_map(files, code)), reason)


@pytest.fixture(scope="module")
def bomb():
    """A gigabyte of zeros, since a block that follows a full flush can be repeated."""
    deflater = zlib.compressobj()
    first, other = (
        deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    return first + other * 1023


@pytest.mark.breadth
@pytest.mark.parametrize("part", ["files", "code"])
@pytest.mark.parametrize("language", ["llvm", "gcc"])
def test_a_part_that_does_not_inflate_as_it_should_is_refused(snapshots, bomb, language, part):
    parts = msgpack.unpackb(packed_map(*unpacked_map(snapshots[language])))
    for data, reason in [(bomb, "grows to more than"), (b"text", "does not decompress")]:
        assert_refused(snapshots, with_map(snapshots[language], pack(parts | {part: data})), reason)


def test_the_command_names_the_build_whose_map_is_damaged(snapshots):
    hostile = with_mapping(snapshots["llvm"], mapping([BODY])[:-1])
    Path("alone").write_bytes(encode_snapshot(hostile))
    Path("other").write_bytes(encode_snapshot(snapshots["other"]))
    said = error_of("report", "alone")
    assert (DAMAGED in said, "llvm" in said) == (True, True)
    result = shmprof("report", "alone", "other")
    assert (DAMAGED in result.stdout, "other.c" in result.stdout) == (True, True)
