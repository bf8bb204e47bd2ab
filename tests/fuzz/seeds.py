"""Valid inputs for each target, from a real program."""

import sys
from dataclasses import replace

from shmprof.control import Delta
from shmprof.fleet.heads import decode_head
from shmprof.fleet.identity import identify
from shmprof.fleet.keys import start_of
from shmprof.fleet.objects import Objects
from shmprof.fleet.packs import Pack
from shmprof.fleet.place import Place
from shmprof.fleet.push import encode_objects
from shmprof.profile.snapshot_file import encode_snapshot, load
from shmprof.protocol import messages
from shmprof.protocol.fields import pack
from shmprof.protocol.losses import Loss
from shmprof.protocol.messages import Role
from shmprof.protocol.processes import Listing, Process
from tests.fuzz.targets import MAP_FOLLOWS, MAX_PAGES, PAGE_SIZE, SEED_HEAD
from tests.support.commands import PROGRAMS, run, shmprof
from tests.support.compilers import CLANG, MAIN_VERSION
from tests.support.fleet import compact
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.generator import generate
from tests.support.go import Go
from tests.support.maps import unpacked_map, with_map

# Between them they have value sites of every kind, traces, single bytes and a bitmap.
FLAGS = [
    "-fprofile-generate -ftemporal-profile -mllvm -enable-vtable-value-profiling",
    "-fprofile-instr-generate -fcoverage-mapping -fcoverage-mcdc",
    "-fprofile-generate -mllvm -pgo-function-entry-coverage",
]


def _run_once(directory, flags):
    """Returns a supplied region, its snapshot, and a stock profile."""
    program, region, raw = directory / "program", directory / "region", directory / "raw"
    # Plain names, since no mutation would get past zlib's checksum.
    flags = ["-O1", *flags.split(), "-mllvm", "-enable-name-compression=false"]
    shmprof("cc", f"clang++-{MAIN_VERSION}", *flags, PROGRAMS / "kinds.cpp", "-o", program)
    run(program, 100, env={"LLVM_PROFILE_FILE": raw})
    with open(region, "w+b") as file:
        file.truncate(int(shmprof("size", program).stdout))
        env = {"SHMPROF_REGION_FD": file.fileno(), "SHMPROF_VALUES": 2}  # so that it evicts
        run(program, 100, env=env, pass_fds=[file.fileno()])
    return region.read_bytes(), load(region), raw.read_bytes()


def _from_gcc(directory):
    """Returns a snapshot, a .gcno and a .gcda."""
    Gcc(MAIN_GCC).compiler("--pgo")("-O2", "gcc_kinds.c", "-o", directory / "gcc")
    shmprof("run", "-o", directory / "gcc.snapshot", directory / "gcc")
    run(directory / "gcc")
    files = (directory / f"gcc-gcc_kinds.{suffix}" for suffix in ("gcno", "gcda"))
    return load(directory / "gcc.snapshot"), *(path.read_bytes() for path in files)


def _from_python(directory):
    script = (
        "import shmprof.client as c\ndef f(n):\n    if n:\n        c.Counter('n').inc()\nf(1)\n"
    )
    (directory / "script.py").write_text(script + "c.Histogram('h').observe(1)")
    options = ["--python", "--branch", "--source", directory, "-o", directory / "python.snapshot"]
    shmprof("run", *options, "--", sys.executable, directory / "script.py")
    return load(directory / "python.snapshot")


def _with_plain_map(directory, language, *compiler):
    """A small generated program has macros, included files and decisions."""
    directory = directory / f"generated-{language}"
    units = generate(directory, "fuzz", language, 1)
    shmprof("cc", "--coverage", *compiler, "-w", *units, "-o", directory / "program")
    shmprof("run", "-o", directory / "snapshot", directory / "program")
    return _beside_its_map(load(directory / "snapshot"))


def _from_go(directory):
    Go().ours("build", "-o", directory / "go", cwd=PROGRAMS / "go")
    shmprof("run", "-o", directory / "go.snapshot", directory / "go", input="work 3\n")
    return load(directory / "go.snapshot")


def _beside_its_map(snapshot):
    files, code = unpacked_map(snapshot)
    counts = encode_snapshot(with_map(snapshot, b""))
    return counts + MAP_FOLLOWS + pack({"files": files, "code": code})


def _from_store(directory, snapshot):
    """The seeds of a store that got the snapshot on two days, and was compacted."""
    store = directory / "store"
    objects = Objects(Place.parse(str(store)), writing=True)
    identify(objects, create=True)
    for day in ("2025-01-01", "2025-01-02"):
        delta = Delta("5" * 32, "host", replace(snapshot, taken_at=start_of(day) / 1000))
        shared, own, _ = encode_objects(delta)
        shared = {key: one.encode() for key, one in shared.items()}
        for key, data in (shared | own).items():
            objects.put(key, data)
    compact(store=store)
    head = objects.get(SEED_HEAD)
    (entry,) = decode_head(head, SEED_HEAD).packs
    file, (total,) = objects.get(entry.key), Pack(objects, entry).index.totals
    parts = [data for key, data in own.items() if key.endswith(".delta")]
    parts.append(file[total.start : total.start + total.size])
    manifests = {key: data for key, data in shared.items() if "functions" not in key}
    return {
        "store_part": [one[24:] + MAP_FOLLOWS + pack({"objects": manifests}) for one in parts],
        "store_head": [head[24:] + MAP_FOLLOWS + file[entry.index_at + 24 :]],
        "store_template": [data[24:] for key, data in shared.items() if "templates" in key],
    }


def _squeezed(region):
    pages = [region[at : at + PAGE_SIZE].rstrip(b"\0") for at in range(0, len(region), PAGE_SIZE)]
    assert len(pages) <= MAX_PAGES
    return b"PAGE".join(pages)


def make_seeds(directory):
    regions, snapshots, raws = zip(*(_run_once(directory, flags) for flags in FLAGS), strict=True)
    gcc_snapshot, gcno, gcda = _from_gcc(directory)
    go_snapshot = _from_go(directory)
    others = [gcc_snapshot, _from_python(directory), go_snapshot]
    source = snapshots[0].series[0].source
    loss = Loss(source, "damaged", 1.0, 2, (3,), "detail")
    return _from_store(directory, others[1]) | {
        "message": [
            messages.request(
                Role.ATTACH, "attach", name=b"web", labels=b"a=b", size=1, modules=bytes(24)
            ),
            messages.request(
                Role.CONTROL, "ps", select={"name": "web", "labels": {"a": "b"}, "pid": 1}
            ),
            pack(Listing([Process(source, 1, "memfd", 1.0, 1, 512)], [loss]).to_fields()),
        ],
        "manifest": [one.data for snapshot in snapshots for one in snapshot.manifests.values()],
        "region": [_squeezed(region) for region in regions],
        "snapshot": [
            encode_snapshot(replace(one, losses=(loss,)))[24:] for one in [*snapshots, *others]
        ],
        "profraw": list(raws),
        "llvm_map": [_with_plain_map(directory, "c", CLANG, "-fcoverage-mcdc")],
        "gcc_map": [_with_plain_map(directory, "cpp", Gcc(MAIN_GCC).tool("g++"))],
        "go_map": [_beside_its_map(go_snapshot)],
        "gcda": [gcda],
        "gcno": [gcno + gcda],
    }
