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

from shmprof.formats.export import to_gcda, to_profdata, to_prometheus
from shmprof.formats.gcov.flow import repaired
from shmprof.formats.gcov.gcda import decode_gcda
from shmprof.formats.gcov.notes import NotesFinder
from shmprof.formats.gcov.stock import read_gcda
from shmprof.formats.llvm.module import Module
from shmprof.formats.llvm.profdata import encode_profdata
from shmprof.formats.llvm.profile import merge_profiles
from shmprof.formats.llvm.profraw import read_profraw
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

PAGE_SIZE, MAX_PAGES = 4096, 64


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
    header = struct.pack("<8sIIQ", SNAPSHOT_MAGIC, 1, zlib.crc32(data), len(data))
    _use(decode_snapshot(header + data))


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
        repaired(one, NotesFinder([]).find(one))


def _use(loaded):
    loaded = decode_snapshot(encode_snapshot(merge([loaded, loaded])))
    summary = summarise(loaded, (), None)
    json.dumps(summary, allow_nan=False)
    assert all(line.isprintable() for line in count_lines(loaded, summary))
    for export in (to_profdata, to_gcda, to_prometheus):
        with contextlib.suppress(ShmprofError):
            export(loaded)


TARGETS = {
    target.__name__: target for target in (message, manifest, region, snapshot, profraw, gcda, gcno)
}


def feed(name, data):
    with contextlib.suppress(ShmprofError):
        TARGETS[name](data)
