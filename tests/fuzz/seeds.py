"""Valid inputs for each target, from a real program."""

import os
from dataclasses import replace

from shmprof.profile.snapshot_file import encode_snapshot, load
from shmprof.protocol import messages
from shmprof.protocol.fields import pack
from shmprof.protocol.losses import Loss
from shmprof.protocol.messages import Role
from shmprof.protocol.processes import Listing, Process
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG


def make_seeds(directory):
    program, region = directory / "program", directory / "region"
    sources = [PROGRAMS / "sample.c", PROGRAMS / "sample_library.c"]
    # Plain names, since no mutation would get past zlib's checksum.
    shmprof(
        "cc", "--pgo", CLANG, "-mllvm", "-enable-name-compression=false", *sources, "-o", program
    )
    with open(region, "w+b") as file:
        file.truncate(int(shmprof("size", program).stdout))
        run(program, env={"SHMPROF_REGION_FD": file.fileno()}, pass_fds=[file.fileno()])
        pages = [os.pread(file.fileno(), 4096, at).rstrip(b"\0") for at in range(0, 5 * 4096, 4096)]
    snapshot = load(region)
    source = snapshot.series[0].source
    loss = Loss(source, "damaged", 1.0, 2, (3,), "detail")
    return {
        "message": [
            messages.request(
                Role.ATTACH, "attach", name=b"web", labels=b"a=b", size=1, modules=bytes(24)
            ),
            messages.request(
                Role.CONTROL, "ps", select={"name": "web", "labels": {"a": "b"}, "pid": 1}
            ),
            pack(Listing([Process(source, 1, "memfd", 1.0, 1, 512)], [loss]).to_fields()),
        ],
        "manifest": [one.data for one in snapshot.manifests.values()],
        "region": [b"PAGE".join(pages)],
        "snapshot": [encode_snapshot(replace(snapshot, losses=(loss,)))[24:]],
    }
