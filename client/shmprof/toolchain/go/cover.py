"""
The step that instruments a package.

Go's own counters have 32 bits, and a busy loop wraps one within a minute. So each increment that
`cover` has written is pointed at a 64-bit counter. The stock counters remain, and the client fills
them in whenever the stock runtime is about to read them.
"""

import json
import os
import re
from collections import Counter
from itertools import accumulate
from pathlib import Path

from shmprof.toolchain.execute import become, call
from shmprof.toolchain.go.metadata import CoveredFunction, decode_metadata
from shmprof.toolchain.go.parts import ACCESSOR, MappedFunction, Part
from shmprof.toolchain.go.sources import Source
from shmprof.toolchain.go.tools import option_of, unknown_go

_STOCK_HEAD = 3  # the words before a function's first counter

# The compiler puts every variable whose name starts with the prefix among the stock counters.
_DECLARATIONS = """
var {prefix}_all [{stock}]uint32

var _shmprof struct {{
	_ [{padding}]byte
	n [{words}]uint64
	_ [{padding}]byte
}}

var _shmprof_part = "{part}"

func {accessor}() ([]uint64, []uint32, uint32) {{
	return _shmprof.n[:], {prefix}_all[:], {identity}
}}
"""


class _Rewriter:
    """`places` has the position of each function's file, and the line of its opening brace."""

    def __init__(self, prefix: str, functions: list[CoveredFunction]) -> None:
        self.starts = list(accumulate((len(one.blocks) for one in functions), initial=0))
        self.places: dict[int, tuple[int, int]] = {}
        self.identity = ""
        self._counted: list[int] = []
        name = re.escape(prefix.encode())
        store = rb"(?:_cover_atomic_\.)?StoreUint32\(&%s_" % name
        self._head = re.compile(
            rb"%s(\d+)\[0\], \d+\) ; %s\d+\[1\], (\w+|uint32\(\d+\))\) ; %s\d+\[2\], \d+\) ; "
            % (store, store, store)
        )
        self._increment = re.compile(rb"AddUint32\(&%s_(\d+)\[(\d+)\], 1\)" % name)
        self._leftover = re.compile(rb"&%s_\d+\[" % name)

    def rewrite(self, file: int, text: bytes) -> bytes:
        line = at = 0  # `cover` adds one line, at the top
        for found in self._head.finditer(text):
            line, at = line + text.count(b"\n", at, found.start()), found.start()
            self.places[int(found[1])], self.identity = (file, line), found[2].decode()
        text = self._increment.sub(self._widened, self._head.sub(b"", text))
        if self._leftover.search(text):
            raise unknown_go("`cover` uses its counters in a way that is not known")
        return text

    def _widened(self, found: re.Match[bytes]) -> bytes:
        self._counted.append(self.starts[int(found[1])] + int(found[2]) - _STOCK_HEAD)
        return b"AddUint64(&_shmprof.n[%d], 1)" % self._counted[-1]

    def check(self) -> None:
        has_all_places = len(self.places) == len(self.starts) - 1
        if not has_all_places or sorted(self._counted) != list(range(self.starts[-1])):
            raise unknown_go("`cover` has not written one increment for each block")


def run_cover(command: list[str], is_trimmed: bool) -> int:
    settings, listing, prefix = (
        option_of(command, name) for name in ("-pkgcfg", "-outfilelist", "-var")
    )
    if not (settings and listing and prefix) or option_of(command, "-mode") != "atomic":
        return become(command)  # it gets no counters, as with the main package of a test
    config = json.loads(Path(settings).read_bytes())
    variables, *outputs = (
        Path(os.fsdecode(one)) for one in Path(listing).read_bytes().splitlines()
    )
    sources = [Source(path) for path in command[len(command) - len(outputs) :]]
    if status := call(command):
        return status
    declared = variables.read_text("utf-8")
    listed = declared.partition(f"var {prefix}M = [...]byte{{")[2].partition("}")[0]
    functions = decode_metadata(bytes(int(byte, 16) for byte in re.findall(r"0x\w+", listed)))
    if not functions:
        return 0

    rewriter = _Rewriter(prefix, functions)
    for number, output in enumerate(outputs):
        output.write_bytes(rewriter.rewrite(number, output.read_bytes()))
    rewriter.check()
    package, module = config["PkgPath"], config["ModulePath"]
    part = Part(
        package,
        65536 if os.environ.get("GOARCH") == "arm64" else 4096,
        [source.describe(package, module, is_trimmed) for source in sources],
        _told_apart(
            [
                _mapped(one, config["PkgName"], sources, *rewriter.places[number])
                for number, one in enumerate(functions)
            ]
        ),
    )
    declared = re.sub(rf"(?m)^var {prefix}_\d+ .*\n", "", declared)
    if sources[0].is_standard:
        # The linker hides the standard library's functions unless they are marked. Others must not
        # be, since the vet of `go test` reads this file and knows no import that we add.
        mark = rf'\g<0>; import _ "unsafe"\n//go:linkname {ACCESSOR}'
        declared = re.sub(r"(?m)^package .*", mark, declared, count=1)
    declared += _DECLARATIONS.format(
        prefix=prefix,
        words=rewriter.starts[-1],
        stock=rewriter.starts[-1] + _STOCK_HEAD * len(functions),
        identity=rewriter.identity,
        padding=part.padding,
        accessor=ACCESSOR,
        part=part.to_text(),
    )
    variables.write_text(declared, "utf-8")
    return 0


def _mapped(
    function: CoveredFunction, package: str, sources: list[Source], file: int, line: int
) -> MappedFunction:
    name = function.name.lstrip("*")
    name = f"func@{line}" if function.is_literal else sources[file].with_receiver(name, line)
    symbol = name if package == "main" else f"{package}.{name}"
    if not sources[file].has_own_lines:
        return MappedFunction(symbol, function.file, None, 0, function.blocks, [])
    lines = [sources[file].lines_of(block) for block in function.blocks]
    lines[0] = sorted({line, *lines[0]})  # the first block counts the calls
    return MappedFunction(symbol, function.file, file, line, function.blocks, lines)


def _told_apart(functions: list[MappedFunction]) -> list[MappedFunction]:
    """
    lcov joins a file's functions of one name, and every report joins those that also share a line.
    So each `init` among several gets its line, and later namesakes on a line get a number.
    """
    uses = Counter((one.file, one.symbol) for one in functions)
    turns, renamed = Counter[tuple[int | None, str, int]](), []
    for one in functions:
        symbol = one.symbol
        if one.file is not None and uses[one.file, symbol] > 1:
            turns[key := (one.file, symbol, one.line)] += 1
            number = f".{turns[key]}" * (turns[key] > 1)
            symbol = f"{symbol.partition('@')[0]}{number}@{one.line}"
        renamed.append(one._replace(symbol=symbol))
    return renamed
