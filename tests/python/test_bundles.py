"""Programs with so many files and counters that these share pages."""

import os
import struct
import sys
from pathlib import Path

import pytest

from shmprof.profile.snapshot_file import load
from shmprof.protocol.errors import ShmprofError
from shmprof.protocol.region import BUNDLE_MAGIC, ENTRY, MEMBER, Entry
from tests.support.commands import SHMPROF, run
from tests.support.compilers import CLANG
from tests.support.processes import loss_kinds
from tests.support.python import CLIENT, OWN_VERSION, lines_of, samples_in, write
from tests.support.release import old_environment, old_shmprof

FILES = 40
in_one_version = pytest.mark.parametrize("python_version", [OWN_VERSION])

# File n is n lines longer than file 0. Its counter and its `if` get n + 1 for each `work`.
START = f"""
    import importlib, os, signal, subprocess, threading, shmprof.client
    from shmprof.client import Counter, attach

    def work(numbers=range({FILES})):
        for number in numbers:
            part = importlib.import_module(f"parts.part{{number}}")
            for call in range(number + 1):
                part.choose(call == 0)
                Counter("calls", {{"file": number}}).inc()

    def in_child(numbers):
        if not os.fork():
            work(numbers)
            os._exit(0)
        assert os.wait()[1] == 0

    def ask_daemon(*command):
        subprocess.run(["{SHMPROF}", *command], capture_output=True, check=True)
"""
ATTACH = 'attach(source="parts", counts=True, branch=True)'


@pytest.fixture(autouse=True)
def parts():
    for number in range(FILES):
        text = "def choose(first):\n    if first:\n        return 1\n" + "    pass\n" * number
        write(f"parts/part{number}.py", text + "    return 0\n")


def program(*lines):
    return START + "".join(f"    {line}\n" for line in lines)


def assert_worked(snapshot, times):
    """`times` has how often `work` was done on each file."""
    files, counters = lines_of(snapshot)[0], samples_in(snapshot)
    for number, count in enumerate(times):
        file = files[f"part{number}.py"]
        found = [file.lines[line] for line in (2, 3, number + 4)]
        assert found == [count * (number + 1), count, count * number], number
        assert sorted(file.branches.values()) == sorted([count, count * number]), number
        assert counters[f"calls_total{{file={number}}}"] == count * (number + 1)
    assert snapshot.losses == ()


def runs_of_files(snapshot):
    return {
        int(Path(os.fsdecode(path)).stem[4:]): one.runs
        for one in snapshot.series
        for path in one.paths
        if b"/parts/" in path
    }


def test_a_file_is_one_series_wherever_it_lies(execute, daemon):
    execute(program(ATTACH, "work()"))
    execute(
        program(ATTACH, f"work(reversed(range({FILES})))", "os.kill(os.getpid(), 9)"), status=-9
    )
    snapshot = daemon.snapshot()
    assert_worked(snapshot, [2] * FILES)
    assert runs_of_files(snapshot) == dict.fromkeys(range(FILES), 2)
    assert len(snapshot.series) == 2 * FILES + 1


@pytest.mark.wide
@in_one_version
def test_many_files_take_few_mappings(execute):
    for number in range(FILES, 400):
        write(f"parts/part{number}.py", "def choose(first):\n    pass\n")
    count = 'print(open("/proc/self/maps").read().count("shmprof-region"))'
    assert int(execute(program(ATTACH, "work(range(400))", count))) < 40


@in_one_version
def test_the_daemon_sees_members_that_came_after_its_last_look(execute, daemon):
    look = "ask_daemon('snapshot', '-o', 'early.snapshot')"
    steps = [ATTACH, "work(range(6))", look, "work(range(6, 9))"]
    execute(program(*steps, "in_child(range(9))", "os._exit(0)"))
    assert_worked(daemon.snapshot(), [2] * 9)


@in_one_version
def test_children_load_other_files_than_their_parent_does_next(execute, daemon):
    steps = [
        "in_child([*range(20), *range(39, 19, -1)])",
        "work(range(20, 40))",
        "in_child(range(40))",
    ]
    execute(program(ATTACH, "work(range(20))", *steps))
    assert_worked(daemon.snapshot(), [3] * FILES)


def test_seats_follow_a_parent_that_goes_on_importing(execute, daemon):
    """Each child also imports the last file, which its parent never does."""
    steps = ["work(range(10))", "for _ in range(65): in_child([])", "ask_daemon('ps')"]
    steps += ["in_child([])", "ask_daemon('ps')"]
    steps += ["for last in range(10, 39): work([last]); in_child([0, 9, last, 39])"]
    pools = (
        'print(sum("shmprof-region" in os.readlink(one) for one in os.scandir("/proc/self/fd")))'
    )
    assert execute(program(ATTACH, *steps, pools)) == "2\n"
    snapshot = daemon.snapshot()
    assert_worked(snapshot, [30, *[1] * 8, 30, *[2] * 29, 29])
    expected = dict.fromkeys(range(10), 96) | {last: 40 - last for last in range(10, 39)}
    assert runs_of_files(snapshot) == expected | {39: 29}


@in_one_version
def test_a_switch_beside_threads_moves_every_member(execute, daemon):
    thread = "threading.Thread(target=signal.pause, daemon=True).start()"
    switch = ATTACH.replace("(", '(name="later", ')
    execute(program(thread, ATTACH, "work(range(20))", switch, "work()"))
    assert_worked(daemon.snapshot(), [2] * 20 + [1] * 20)


@in_one_version
def test_counters_from_before_a_fork_and_an_attach_count_once(execute, daemon):
    make = 'for number in range(30): Counter("early", {"n": number}).inc(number + 1)'
    execute(program(make, "child = os.fork()", make, "attach(source=[])", "child and os.wait()"))
    expected = {f"early_total{{n={number}}}": 3 * (number + 1) for number in range(30)}
    assert samples_in(daemon.snapshot()) == expected


@in_one_version
def test_a_child_that_ran_no_fork_handler_keeps_out_of_its_parents_bundle(execute, daemon):
    make = 'for number in range(6): Counter("early", {"n": number})'
    steps = ["import ctypes; child = ctypes.PyDLL(None)._Fork()", "child and os.wait()"]
    count = 'Counter("parent" if child else "child").inc(1 if child else 1000)'
    execute(program("attach(source=[])", make, *steps, count, "os._exit(0)"))
    samples = samples_in(daemon.snapshot())
    assert (samples["parent_total"], samples["child_total"]) == (1, 1000)


@in_one_version
def test_histograms_keep_their_own_bounds(execute, daemon):
    observe = 'shmprof.client.Histogram(f"h{n}", buckets=range(n + 1)).observe(n - 0.5)'
    execute(program("attach(source=[])", f"for n in range(1, 30): {observe}"))
    samples = samples_in(daemon.snapshot())
    for n in range(1, 30):
        assert [samples[f"h{n}_bucket{{le={bound}.0}}"] for bound in (n - 1, n)] == [0, 1]


@pytest.mark.wide
@pytest.mark.parametrize("is_oldest", [False, True])
def test_a_library_from_the_first_release_switches_and_forks(daemon, is_oldest):
    text = '#include <shmprof.h>\nint switch_name(void) { return shmprof_describe("later", 0); }'
    old_shmprof("cc", "--coverage", CLANG, "-shared", "-fPIC", write("old.c", text), "-o", "old.so")
    load_it = '    import ctypes; old = ctypes.CDLL("./old.so")\n'
    steps = [ATTACH, "work(range(20))", load_it.strip(), "assert old.switch_name() == 0"]
    main = write("main.py", load_it * is_oldest + program(*steps, "work()", "in_child(range(40))"))
    run(sys.executable, main, env=daemon.env)
    assert_worked(daemon.snapshot(), [3] * 20 + [2] * 20)


@pytest.mark.wide
def test_a_daemon_of_the_first_release_names_the_version_that_it_cannot_read(start_daemon):
    old = start_daemon(env=old_environment())
    main = write("main.py", program(ATTACH, "work()"))
    run(sys.executable, main, env={"SHMPROF_SOCKET": old.socket})
    assert loss_kinds(snapshot := old.snapshot()) == ["damaged"]
    assert "version 3" in snapshot.losses[0].detail


@pytest.fixture
def region(python):
    """A supplied region, which has a bundle only because that was made before the attach."""
    with open("own.region", "wb+") as file:
        file.truncate(1 << 20)
        make = 'for number in range(9): Counter("early", {"n": number}).inc(number + 1)'
        main = write("main.py", program(make, "attach(source=[])"))
        env = CLIENT | {"SHMPROF_REGION_FD": file.fileno()}
        run(python, main, env=env, pass_fds=[file.fileno()])
    return Path("own.region")


@pytest.mark.parametrize("field", ["word", "words", "sites", "manifest_size", "places"])
@in_one_version
def test_a_damaged_list_of_members_is_refused(region, field):
    assert len(samples_in(load(region))) == 9
    data = bytearray(region.read_bytes())
    entry = Entry(*ENTRY.unpack_from(data, data.index(BUNDLE_MAGIC) - 16))
    end = entry.manifest + entry.manifest_size - 8
    first = end - struct.unpack_from("<Q", data, end)[0] * MEMBER.size
    offsets = {"word": 24, "words": 28, "sites": 36, "manifest_size": 44, "places": end - first}
    struct.pack_into("<I", data, first + offsets[field], 1 << 24)
    region.write_bytes(data)
    with pytest.raises(ShmprofError, match="list of members"):
        load(region)


def test_the_outline_in_c_equals_the_readers(execute):
    odd = write("odd.py", "def a():\r  def b(): return 1\r\n\f\nclass é:\n  def ü(s): pass")
    execute(f"""
        import glob, os, sys
        from shmprof.client import _native
        from shmprof.protocol.outline import Outline

        def packed(name, *lines):
            numbers = b"".join(b"\\xce" + line.to_bytes(4) for line in lines)
            name = name.encode()
            return b"\\xdd\\0\\0\\0\\4\\xdb" + len(name).to_bytes(4) + name + numbers

        paths = glob.glob(os.path.dirname(os.__file__) + "/[a-dt]*.py") + ["{odd}"]
        texts = [open(path, "rb").read() for path in paths]
        if sys.version_info >= (3, 12):
            texts.append(b"type A[T] = list[T]\\ndef f[T: int](x: T):\\n  return x\\n")
            texts.append(b"class C[T]:\\n  x: T\\n  def m[U](self): pass\\n")
        assert len(texts) > 30
        for text in texts:
            code = compile(text, "", "exec")
            outline = Outline(code, text)
            functions = b"".join(packed(*one) for one in outline.functions)
            assert _native.outline(code, text) == (outline.lines, functions, len(outline.functions))
    """)
