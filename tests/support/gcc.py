"""The real GCCs, and reading .gcda files with their own tools."""

import json
import os
import re
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from shmprof.protocol.toolchains import GCC
from shmprof.toolchain.flags import INCLUDE
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import GCC_ATOMIC, GCC_MODES, MAIN_VERSION
from tests.support.conda import programs_of

MAIN_GCC = 12
OTHER_GCCS = [int(one) for one in GCC.tested if int(one) != MAIN_GCC]
_FROM_DEBIAN = (11, 12)


@dataclass(frozen=True)
class Gcc:
    major: int

    def tool(self, name):
        if self.major in _FROM_DEBIAN:
            return f"{name}-{self.major}"
        return str(
            programs_of(f"gxx_impl_linux-64={self.major}") / f"x86_64-conda-linux-gnu-{name}"
        )

    @property
    def cc(self):
        return self.tool("gcc")

    @property
    def env(self):
        return {"GCOV": self.tool("gcov")}

    def linker(self, name):
        """The flags that choose it. GCC 11 has no -fuse-ld=mold, and conda's GCC has bfd alone."""
        program = shutil.which(f"ld.lld-{MAIN_VERSION}" if name == "lld" else f"ld.{name}")
        directory = Path(f"ld-{name}").absolute()
        if name == "bfd":
            return []
        if not directory.exists():
            directory.mkdir()
            for alias in ("ld", "real-ld"):
                (directory / alias).write_text(f'#!/bin/sh\nexec {program} "$@"\n')
                (directory / alias).chmod(0o755)
        return [f"-B{directory}"]

    def compiler(self, mode, stock=False, driver="gcc", threads=False):
        """
        A function that compiles. `mode` is one of the wrapper's, or a flag of GCC's own. With a
        fixed seed, equal compilations get equal stamps.
        """
        ours = ["shmprof", "cc", mode, self.tool(driver)]
        if mode not in GCC_MODES:
            ours[2:] = self.tool(driver), mode
        ours[2:2] = ["--threads"] * threads
        theirs = [self.tool(driver), *GCC_MODES.get(mode, [mode]), *GCC_ATOMIC * threads]
        command = [*theirs, f"-I{INCLUDE}"] if stock else ours

        def compile(*words):
            is_source = re.compile(r"\w+\.c(pp)?").fullmatch
            words = [PROGRAMS / word if is_source(str(word)) else word for word in words]
            return run(*command, f"-frandom-seed={words[-1]}", *words)

        return compile

    def contents(self, files):
        """What gcov-dump shows, with each site's values in order."""
        shown = {}
        for name, data in files.items():
            Path("shown.gcda").write_bytes(data)
            text = run(self.tool("gcov-dump"), "-l", "shown.gcda").stdout
            os.unlink("shown.gcda")
            text = re.sub(r"\n\S+ +\d+:(?= )(?! *\d+:)", "", text)
            shown[name] = [_in_order(line) for line in text.splitlines()]
        return shown

    def report(self, *gcda_files):
        """What gcov counts, in the shape that `read_lcov` gives, by each file's base name."""
        result = run(self.tool("gcov"), "-b", "-j", "-t", *gcda_files)
        files = {}
        for source in (s for line in result.stdout.splitlines() for s in json.loads(line)["files"]):
            kinds = {"DA": Counter(), "FNDA": Counter(), "BRDA": Counter()}
            file = files.setdefault(Path(source["file"]).name, kinds)
            for function in source["functions"]:
                file["FNDA"][function["name"]] += function["execution_count"]
            for line in source["lines"]:
                file["DA"][line["line_number"]] += line["count"]
                for number, branch in enumerate(line["branches"]):
                    file["BRDA"][line["line_number"], 0, number] += branch["count"]
        return {name: {k: dict(v) for k, v in file.items()} for name, file in files.items()}


def _in_order(line):
    if found := re.search(r"COUNTERS ior \d+ counts(.*)", line):
        # Addresses, which differ between runs. The compiler takes only their alignment.
        return "ior", [min(int(word) & -int(word), 16) for word in re.findall(r"\d+", found[1])]
    found = re.search(r"COUNTERS (topn|indirect_call) \d+ counts(.*)", line)
    if not found:
        return line
    words, sites = [int(word) for word in found[2].split()], []
    while words:
        (total, length), pairs = words[:2], words[2 : 2 + 2 * words[1]]
        listed = sorted(zip(pairs[::2], pairs[1::2], strict=True))
        was_evicted = sum(count for _, count in listed) != total
        sites.append((abs(total), "evicted" if was_evicted else listed))
        words = words[2 + 2 * length :]
    return found[1], sites


def take_gcda(directory="."):
    """The .gcda files in and below it, which are then deleted."""
    files = {path.name: path.read_bytes() for path in Path(directory).rglob("*.gcda")}
    for path in list(Path(directory).rglob("*.gcda")):
        path.unlink()
    return files


def export_gcda(*arguments, **options):
    """Our files by name, and what the export said."""
    said = shmprof("export", "--format", "gcda", "-o", "exported", *arguments, **options).stderr
    return take_gcda("exported"), said


def export_in_place(*arguments, **options):
    return shmprof("export", "--format", "gcda", "-o", "/", *arguments, **options).stderr
