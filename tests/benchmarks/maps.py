"""What a build's map costs: in the binary's size, in a link, and in an attach."""

import os
import shlex
import shutil
import statistics

from shmprof.elf.binary import MAPS, require_binary
from tests.benchmarks.measure import Row, alternate, ratio_row, timed
from tests.benchmarks.programs import KINDS, large_objects
from tests.benchmarks.starting import times_in_new_processes
from tests.benchmarks.threads import COMPILERS
from tests.support.commands import ROOT, SHMPROF, run, shmprof
from tests.support.debian import source_of
from tests.support.processes import Daemon

FUNCTIONS = 50_000


def _redis(cc, *options):
    """The directory with its objects, which are kept in .cache, and the arguments of its link."""
    top = ROOT / ".cache" / "benchmarks" / "".join(["redis-", cc, *options])
    if not (top / "link").exists():
        shutil.rmtree(top, ignore_errors=True)
        compiler = " ".join(["CC=shmprof", "cc", "--coverage", *options, cc])
        variables = [compiler, "MALLOC=libc", "DEBUG=", "V=1"]
        said = run("make", "-j2", "-C", source_of("redis", top) / "src", "redis-server", *variables)
        line = next(one for one in said.stdout.splitlines() if "-o redis-server " in one)
        (top / "link").write_text(line.partition(f" {cc} ")[2].replace("-o redis-server", ""))
    return top / "src", shlex.split((top / "link").read_text())


def _link_row(work, options, command, output, cwd=None):
    ours, stock = alternate(
        11,
        timed(SHMPROF, "cc", *options, *command, "-o", output, cwd=cwd),
        timed(*command, "-o", f"{output}-stock", cwd=cwd),
    )
    assert MAPS in require_binary(str(output)).sections
    assert ("it has lanes" in shmprof("doctor", output, status=None).stdout) == bool(options)
    is_met = statistics.median(ours) <= 2.5 * statistics.median(stock) + 0.3
    row = ratio_row(" ".join([work, *options]), ours, "the stock link", stock)
    return row._replace(target="at most 2.5, plus 0.3 s", met=is_met)


def _size_row(work, command, output, cwd):
    sizes = []
    for options in ([], ["--no-map"]):
        shmprof("cc", *options, *command, "-o", output, cwd=cwd)
        run("strip", output)
        sizes.append(os.path.getsize(output))
    ratio, (ours, without) = sizes[0] / sizes[1], (f"{size / 1e6:.2f} MB" for size in sizes)
    return Row(work, ours, f"{without} --no-map", f"{ratio:.3f} times", "at most 1.3", ratio <= 1.3)


def redis_map(directory):
    output = directory / "redis-server"
    for name, (cc, flags) in COMPILERS.items():
        place, arguments = _redis(cc)
        yield _size_row(f"Stripped Redis from {name}", [cc, *flags, *arguments], output, place)
        for options in ([], ["--threads"]):
            place, arguments = _redis(cc, *options)
            yield _link_row("Linking it", options, [cc, *flags, *arguments], output, place)


def large_map(directory):
    objects = large_objects(directory, "worker.c", FUNCTIONS, "mapped")
    mapped, bare = directory / "mapped", directory / "bare"
    for linker in ("bfd", "lld"):
        command = [*KINDS["mapped"], f"-fuse-ld={linker}", *objects]
        for options in (["--threads"], []):
            yield _link_row(f"Linking 50,000 functions with {linker}", options, command, mapped)
    shmprof("cc", "--no-map", *command, "-o", bare)
    with Daemon(directory / "daemon") as daemon:
        ours, without = alternate(
            201,
            lambda: times_in_new_processes(mapped, daemon, 1)[0],
            lambda: times_in_new_processes(bare, daemon, 1)[0],
        )
    yield ratio_row("Their attach as a known build", ours, "--no-map", without, 1.05)
