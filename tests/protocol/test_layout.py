"""The Python and the C description of the protocol are the same."""

import re
import struct

from shmprof.protocol import manifest, messages, region
from tests.support.commands import ROOT, run

HEADER_FILE = ROOT / "protocol/include/shmprof_protocol.h"


def c_values(expressions):
    prints = "".join(f'printf("%llu\\n", (unsigned long long)({one}));' for one in expressions)
    source = f'#include <stddef.h>\n#include <stdio.h>\n#include "{HEADER_FILE}"\n'
    run("cc", "-xc", "-", "-o", "values", input=f"{source}int main(void) {{ {prints} }}")
    return dict(zip(expressions, map(int, run("./values").stdout.split()), strict=True))


def python_offsets(layout, names):
    codes = re.findall(r"\d*[a-zA-Z]", layout.format)
    starts = [struct.calcsize("<" + "".join(codes[:index])) for index in range(len(codes))]
    fields = [start for start, code in zip(starts, codes, strict=True) if not code.endswith("x")]
    return dict(zip(names, fields, strict=True))


def test_every_field_is_at_the_same_offset():
    expected = {}
    for name, layout, fields in [
        ("header", region.HEADER, region.Header._fields),
        ("entry", region.ENTRY, region.Entry._fields[:-1]),
        ("member", region.MEMBER, region.Member._fields),
        ("seat", region.SEAT, ("holder", "start", "size", "used", "entries")),
        ("claim", messages.CLAIM, messages.Claim._fields),
    ]:
        expected[f"sizeof(struct shmprof_{name})"] = layout.size
        for field, offset in python_offsets(layout, fields).items():
            expected[f"offsetof(struct shmprof_{name}, {field})"] = offset
    assert c_values(list(expected)) == expected
    written = [expected[f"offsetof(struct shmprof_header, {one})"] for one in ("pool_size", "pool")]
    assert written == [region.POOL_SIZE_AT, region.POOL_AT]


def test_every_constant_has_the_same_value():
    python = vars(manifest) | vars(messages) | vars(region)
    python |= {f"ENTRY_{flag.name}": flag.value for flag in region.EntryFlag}
    for magic in ("REGION_MAGIC", "BUNDLE_MAGIC"):
        python[magic] = int.from_bytes(python[magic], "little")
    names = re.findall(r"#define SHMPROF_(\w+) ", HEADER_FILE.read_text())
    assert {f"ENTRY_{flag.name}" for flag in region.EntryFlag} <= set(names)
    expected = {f"SHMPROF_{name}": python[name] for name in names}
    assert c_values(list(expected)) == expected
