"""
The step that compiles Go's coverage runtime, from copies of its files that call the client.

That is what --wrap is to a C link. No file of Go's installation changes.
"""

import os
import re
import tempfile
from pathlib import Path

from shmprof.toolchain.execute import become, call
from shmprof.toolchain.go.tools import unknown_go

# An archive that has this has been through this step.
HOOKED = b"shmprof.isWanted"

_READER = b"func getCovCounterList() []rtcov.CovCounterBlob"
_EDITS = {
    rb"(?<!func )\bgetCovCounterList\(\)": rb"shmprofCounterList()",
    rb"(?m)^func [iI]nitHook\(istest bool\) \{": rb"\g<0> shmprofReady();",
    rb'fmt\.Fprintf?\(os\.Stderr, "warning: GOCOVERDIR not set.*': (
        rb"if !shmprofIsWanted() { \g<0> }"
    ),
}
_ADDED = b"""package %s

import (
	"internal/coverage/rtcov"
	_ "unsafe"
)

//go:linkname shmprofStart shmprof.start
func shmprofStart()

//go:linkname shmprofReady shmprof.ready
func shmprofReady()

//go:linkname shmprofFlush shmprof.flush
func shmprofFlush()

//go:linkname shmprofIsWanted shmprof.isWanted
func shmprofIsWanted() bool

func init() { shmprofStart() }

func shmprofCounterList() []rtcov.CovCounterBlob {
	shmprofFlush()
	return getCovCounterList()
}
"""


def compile_runtime(command: list[str]) -> int:
    texts = {word: Path(word).read_bytes() for word in command if word.endswith(".go")}
    reader = next((text for text in texts.values() if _READER in text), None)
    if reader is None:
        return become(command)  # the runtime is in the other package that was marked
    package = re.search(rb"(?m)^package (\w+)", reader)
    if not package or not all(re.search(one, b"\n".join(texts.values())) for one in _EDITS):
        raise unknown_go("its coverage runtime lacks a function that shmprof hooks")
    with tempfile.TemporaryDirectory(prefix="shmprof-") as scratch:
        copies = {}
        for path, text in (texts | {"shmprof.go": _ADDED % package[1]}).items():
            edited, name = text, os.path.basename(path)
            for pattern, replacement in _EDITS.items() if path in texts else ():
                edited = re.sub(pattern, replacement, edited)
            copies[path] = os.path.join(scratch, name)
            Path(copies[path]).write_bytes(edited)
        at = command.index("-trimpath") + 1
        command[at] = f"{scratch}=>{command[command.index('-p') + 1]};{command[at]}"
        return call([*(copies.get(word, word) for word in command), copies["shmprof.go"]])
