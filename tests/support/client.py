"""A client written by hand, which can send and write what libshmprof never would."""

import os
import socket

import numpy as np

from shmprof.protocol import messages
from shmprof.protocol.fields import pack
from shmprof.protocol.messages import CLAIM, Role
from shmprof.protocol.region import (
    ENTRY,
    HEADER,
    REGION_MAGIC,
    REGION_VERSION,
    Entry,
    EntryFlag,
    Header,
)
from shmprof.transport import channel

PAGE = 4096
KEY = b"k" * 16


def manifest(words=512, body=b"", **changes):
    fields = {"version": 1, "format": "test", "build_id": b"\x12\x34"}
    fields |= {"segments": {"counters": "sum"}, "runs": [[0, words, "counters"]]}
    return pack(fields | changes | {"body": body})


def region_bytes(counts, embedded=b"", header=None, entry=None, key=KEY):
    """A header, one entry with an optional manifest, and its live words on the third page."""
    head = Header(REGION_MAGIC, REGION_VERSION, 1, 0, 0, PAGE, *[0] * 9, b"handmade", b"")
    where = PAGE + ENTRY.size if embedded else 0
    item = Entry(
        0, EntryFlag.READY, 0, key, 0, where, len(embedded), len(counts), 2 * PAGE, 0, 0, 0
    )
    return b"".join(
        [
            HEADER.pack(*head._replace(**header or {})).ljust(PAGE, b"\0"),
            (ENTRY.pack(*item._replace(**entry or {})[:-1]) + embedded).ljust(PAGE, b"\0"),
            np.array(counts, np.uint64).tobytes(),
        ]
    )


class RawClient:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.connect(str(path))
        self.region = None

    def send(self, op, role=Role.ATTACH, descriptor=None, **fields):
        channel.send(self.socket, messages.request(role, op, **fields), descriptor)

    def receive(self):
        """Returns the reply and its descriptor, or raises the refusal."""
        packet = channel.receive(self.socket)
        return messages.parse_reply(packet.data), next(iter(packet.descriptors), None)

    def attach(self, name=b"handmade", labels=b"", size=3 * PAGE, described=None, key=KEY):
        """Returns whether the daemon asked for the manifest."""
        described = manifest() if described is None else described
        claim = CLAIM.pack(key, len(described))
        self.send("attach", name=name, labels=labels, size=size, modules=claim)
        reply, self.region = self.receive()
        if asked := reply.get("op", str) == "need":
            with self.region as buffer:
                os.pwrite(buffer.fileno(), described, 0)
            self.send("written")
            _, self.region = self.receive()
        return asked

    def write(self, data, offset=0):
        os.pwrite(self.region.fileno(), data, offset)

    def close(self):
        self.socket.close()
        if self.region:
            self.region.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
