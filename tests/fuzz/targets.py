"""
What the fuzzer feeds. Each target takes any bytes, and may raise ShmprofError and nothing else.
An input that breaks one belongs in test_targets.py.
"""

import contextlib
import json
import os
import struct
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np

from shmprof.fleet.choice import Choice
from shmprof.fleet.heads import decode_head
from shmprof.fleet.manifests import Manifests
from shmprof.fleet.packs import BLOCK, Pack
from shmprof.fleet.parts import Sum, encode_block, part_of_block, part_of_delta
from shmprof.fleet.templates import fill_in
from shmprof.formats.cobertura import encode_cobertura
from shmprof.formats.export import to_coverprofile, to_gcda, to_lines, to_profdata, to_prometheus
from shmprof.formats.functions import list_functions
from shmprof.formats.lcov import encode_lcov
from shmprof.formats.lines import PathRules
from shmprof.languages.gcov.flow import Findings
from shmprof.languages.gcov.gcda import decode_gcda
from shmprof.languages.gcov.lines import count_files
from shmprof.languages.gcov.notes import NotesFinder
from shmprof.languages.gcov.stock import read_gcda
from shmprof.languages.llvm.module import Module
from shmprof.languages.llvm.profdata import encode_profdata
from shmprof.languages.llvm.profile import merge_profiles
from shmprof.languages.llvm.profraw import read_profraw
from shmprof.mapping.finder import Finder
from shmprof.profile.region_file import read_region_file
from shmprof.profile.snapshot import merge
from shmprof.profile.snapshot_file import SNAPSHOT_MAGIC, decode_snapshot, encode_snapshot
from shmprof.protocol import messages
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.fields import Fields, pack
from shmprof.protocol.manifest import Manifest
from shmprof.protocol.processes import Listing
from shmprof.protocol.source import Selector, Source
from shmprof.report.counts import count_lines, summarise
from shmprof.report.processes import process_lines
from shmprof.transport.memory import write_payload
from tests.support.maps import packed_map, with_map

PAGE_SIZE, MAX_PAGES = 4096, 64
MAP_FOLLOWS = b"THE MAP"
SEED_HEAD = "v1/packs/2025-01/00000004.head"


def message(data):
    fields = Fields.unpack(data)
    parsers = [
        lambda: messages.parse_role(fields),
        lambda: messages.parse_claims(fields),
        lambda: messages.parse_reply(data),
        lambda: pack(
            Source.from_client(
                0, fields.get("name", bytes), fields.get("labels", bytes)
            ).to_fields()
        ),
        lambda: str(Selector.from_fields(Fields(fields.get("select", dict)))),
        lambda: list(process_lines(Listing.from_fields(fields), time.time())),
    ]
    for parse in parsers:
        with contextlib.suppress(ShmprofError):
            parse()


def _no_binary(variant, record):
    raise ShmprofError("a build for correlation needs its binary", "Give it records.")


def manifest(data):
    parsed = Manifest.parse(data)
    if parsed.layout.words < 100_000:
        segments = {name: np.ones(size, np.uint64) for name, size in parsed.layout.lengths.items()}
        encode_profdata(merge_profiles([Module(parsed, _no_binary).profile(segments)])[0])


def region(data):
    """Zeros are squeezed out of the input, or the fuzzer would spend its time on them."""
    pages = [page.ljust(PAGE_SIZE, b"\0") for page in data.split(b"PAGE")[:MAX_PAGES]]
    with write_payload(b"".join(pages)) as file:
        _use(read_region_file(file.fileno()))


def snapshot(data):
    """The input is the payload, since no mutation would get past the checksum."""
    _use(decode_snapshot(_framed(SNAPSHOT_MAGIC, data)))


def _framed(magic, data):
    return struct.pack("<8sIIQ", magic, 1, zlib.crc32(data), len(data)) + data


class _Store(dict):
    """Objects by their keys."""

    def get_range(self, key, start, size):
        return self[key][start : start + size] if key in self else None

    def under(self, prefix):
        return ()


def store_part(data):
    """The input is the payload of a delta or of a pack's block, and then the shared objects."""
    payload, _, shared = data.partition(MAP_FOLLOWS)
    fields, objects = Fields.unpack(payload), Fields.unpack(shared).map_of("objects", bytes)
    read = part_of_block if "watches" in fields.values else part_of_delta
    manifests, total = Manifests(_Store(objects), lambda layout: False), Sum("name")
    for _ in range(2):
        total.absorb(read(fields, Selector(), manifests))
    pack(encode_block(total.to_part()))


def store_head(data):
    """The input is the payload of a head, and then that of its first pack's index."""
    payload, _, index = data.partition(MAP_FOLLOWS)
    head = decode_head(_framed(b"SHMPROFH", payload), SEED_HEAD)
    for entry in head.packs[:1]:
        [entry.ledger(table) for table in entry.tables]
        file = bytes(min(entry.index_at, 1 << 20)) + _framed(BLOCK.magic, index)
        opened = Pack(_Store({entry.key: file}), entry)
        Choice(since=1).around([(one.day, one.first, one.last) for one in opened.index.sections])
        list(opened.chosen(Choice()))


def store_template(data):
    Manifest.parse(fill_in(_framed(b"SHMPROFT", data), b"/srv"))


def profraw(data):
    _use(read_profraw(data, os.stat(__file__)))


def gcda(data):
    _use(read_gcda(data, os.stat(__file__), "/nowhere/fuzz.gcda"))


def gcno(data):
    """The input is a .gcno and then its .gcda."""
    notes, magic, counts = data.partition(b"adcg")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "fuzz.gcno").write_bytes(notes)
        one = decode_gcda(magic + counts, f"{directory}/fuzz.gcda")
        notes = NotesFinder(Finder(), {}).find(one)
        Findings().repaired(one, notes)
        count_files(notes.graphs, Findings().arc_counts(one, notes), range(len(notes.graphs.files)))


def llvm_map(data, export=None):
    """
    The input is a snapshot, and then the parts of a map for it, which are not compressed. The map's
    paths are put below an empty directory, so that no file is read.
    """
    counts, _, parts = data.partition(MAP_FOLLOWS)
    loaded, fields = decode_snapshot(counts), Fields.unpack(parts)
    with tempfile.TemporaryDirectory() as directory:
        files = fields.list_of("files", list)
        for row in (row for row in files if row and isinstance(row[0], bytes)):
            row[0] = os.fsencode(directory) + b"/" + row[0].replace(b"..", b"__")
        loaded = with_map(loaded, packed_map(files, fields.get("code", dict)))
        coverage, _ = to_lines(loaded, rules=PathRules(include=[directory]))
        if export:
            export(loaded, PathRules(include=[directory]))
            for functions in list_functions(loaded):
                functions.locate()
                functions.owners()
    for file in coverage.values():
        assert (file.line_rows >= 0).all() and (file.branch_rows >= 0).all()
    encode_lcov(coverage)
    encode_cobertura(coverage, 0)


def gcc_map(data):
    llvm_map(data)


def go_map(data):
    llvm_map(data, to_coverprofile)


def _use(loaded):
    loaded = decode_snapshot(encode_snapshot(merge([loaded, loaded])))
    summary = summarise(loaded, listings := list_functions(loaded), (), None)
    json.dumps(summary, allow_nan=False)
    assert all(line.isprintable() for line in count_lines(loaded, listings, summary))
    for export in (to_profdata, to_gcda, to_prometheus):
        with contextlib.suppress(ShmprofError):
            export(loaded)


TARGETS = {
    target.__name__: target
    for target in (
        *(message, manifest, region, snapshot, profraw),
        *(store_part, store_head, store_template),
        *(llvm_map, gcc_map, go_map, gcda, gcno),
    )
}


def feed(name, data):
    with contextlib.suppress(ShmprofError):
        TARGETS[name](data)
