"""Reading profiles with the stock tools, for expected values."""

import re
import struct
from pathlib import Path

from tests.support.commands import run, shmprof
from tests.support.compilers import LLVM_PROFDATA


def counters_in(*files, tool=LLVM_PROFDATA):
    """{(name, hash): (counters, number of value sites by kind)} of the merged files."""
    text = run(tool, "merge", "--text", *files, "-o", "-").stdout
    found = {}
    for record in text.split("\n\n"):
        pattern = (
            r"([^\n]+)\n# Func Hash:\n(\d+)\n# Num Counters:\n\d+\n# Counter Values:\n([\d\n]+)"
        )
        if match := re.search(pattern, record):
            sites = re.findall(r"# NumValueSites:\n(\d+)", record)
            found[match[1], int(match[2])] = ([int(word) for word in match[3].split()], sites)
    assert found, text
    return found


def contents_of(file, tool=LLVM_PROFDATA):
    """All that a profile holds, as text. Functions, traces and values are sorted."""
    text = run(tool, "merge", "--text", file, "-o", "-").stdout
    for run_of_lines in (r"(?m)(?:^[^#\n]*:\d+\n)+", r"(?m)(?:^# Weight:\n1\n.*\n)+"):
        text = re.sub(run_of_lines, lambda found: "".join(sorted(found[0].splitlines(True))), text)
    assert "# Func Hash:" in text
    return sorted(text.split("\n\n"))


def traces_in(file):
    """Each temporal trace, as a list of functions."""
    text = run(LLVM_PROFDATA, "merge", "--text", file, "-o", "-").stdout
    return [line.split(",") for line in re.findall(r"# Weight:\n1\n(.*),\n", text)]


def summaries_of(path):
    """Each has six fields and sixteen cut-offs, and they follow a header of varying length."""
    data = Path(path).read_bytes()
    starts = [found.start() for found in re.finditer(struct.pack("<QQ", 6, 16), data[:600])]
    assert starts
    return [struct.unpack_from("<56Q", data, start) for start in starts]


def stock_calls(*files, tool=LLVM_PROFDATA):
    counters = counters_in(*files, tool=tool)
    return {re.split("[:;]", name)[-1]: values[0] for (name, _), (values, _) in counters.items()}


def run_stock(*command, directory, **options):
    """Run a stock instrumented program, and return its output and its profiles."""
    raw = Path(directory) / "stock"
    output = run(*command, env={"LLVM_PROFILE_FILE": raw / "%p-%m.profraw"}, **options).stdout
    return output, sorted(raw.iterdir())


def stock_profile(*command, tool, directory=Path()):
    """The indexed profile of one stock run."""
    _, profiles = run_stock(*command, directory=directory)
    run(tool, "merge", *profiles, "-o", directory / "stock.profdata")
    return directory / "stock.profdata"


def read_lcov(text):
    """{file: {"DA": {line: count}, "FNDA": {name: count}, "BRDA": {(line, block, n): count}}}"""
    files = {}
    for line in text.splitlines():
        kind, _, rest = line.partition(":")
        fields = rest.split(",")
        if kind == "SF":
            file = files[rest] = {"DA": {}, "FNDA": {}, "BRDA": {}}
        elif kind == "DA":
            file[kind][int(fields[0])] = int(fields[1])
        elif kind == "FNDA":
            file[kind][fields[1]] = int(fields[0])
        elif kind == "BRDA":
            file[kind][tuple(map(int, fields[:3]))] = 0 if fields[3] == "-" else int(fields[3])
    return files


def export_lcov(*arguments, **options):
    """Our lcov export, parsed and keyed by each file's base name, and what it said."""
    result = shmprof("export", "--format", "lcov", "-o", "-", *arguments, **options)
    return {Path(path).name: file for path, file in read_lcov(result.stdout).items()}, result.stderr


def export_profdata(path, *arguments, **options):
    shmprof("export", "--format", "profdata", "-o", path, *arguments, **options)
    return path


def optimised(clang, profile, source, *flags):
    """The IR that the compiler makes with a profile, which it must take without a warning."""
    warnings = ["-Werror", "-Wprofile-instr-unprofiled", "-Wprofile-instr-out-of-date"]
    use = [f"-fprofile-use={profile}", *warnings, *flags]
    return run(clang, "-O2", *use, "-S", "-emit-llvm", source, "-o", "-").stdout


def promotions_in(remarks):
    """What a compiler says it did with value profiles: sorted (place, target or size, counts)."""
    calls = r"Promote indirect call to (\S+) with count (\d+ out of \d+)"
    sizes = r"optimized (\w+) with count (\d+ out of \d+ for \d+ versions)"
    place = r"([^\s/]+:\d+:\d+)"
    return sorted(
        found for what in (calls, sizes) for found in re.findall(f"{place}.*?{what}", remarks)
    )


def promotions(clang, profile, *arguments):
    remarks = ["-Rpass=pgo-icall-prom|pgo-memop-opt", "-fno-caret-diagnostics"]
    command = [clang, f"-fprofile-use={profile}", *remarks, *arguments, "-S", "-emit-llvm"]
    return promotions_in(run(*command, "-o", "-").stderr)
