"""The process's half of the language, which attaches by hand and counts in its region."""

import mmap

import numpy as np

from shmprof.protocol.fields import pack
from shmprof.system.texts import blob_id
from tests.support.client import PAGE, RawClient, manifest, region_bytes


def interpret(path, socket):
    text = path.read_text()
    rows = [(at, *line.split(":")) for at, line in enumerate(text.splitlines(), 1) if ":" in line]
    lines, names, callees = zip(*rows, strict=True)
    file = [str(path), path.name, blob_id(text.encode())]
    body = pack({"file": file, "names": names, "lines": lines})
    with RawClient(socket) as client:
        client.attach(described=manifest(body=body, format="tally"))
        client.write(region_bytes([0] * 512))
        region = mmap.mmap(client.region.fileno(), 0)
        counters, pending = np.frombuffer(region, np.uint64, offset=2 * PAGE), ["main"]
        while pending:
            number = names.index(pending.pop())
            counters[number] += 1
            pending += callees[number].split()
