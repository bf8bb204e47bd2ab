"""`shmprof report` and Cobertura, against each language's own tool."""

import json
import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.commands import PROGRAMS, error_of, run, shmprof
from tests.support.compilers import CLANG, LLVM_COV, LLVM_PROFDATA, MAIN_VERSION
from tests.support.gcc import MAIN_GCC, Gcc
from tests.support.processes import wait_until
from tests.support.python import write
from tests.support.rust import copy_workspace
from tests.support.stock import export_lcov, read_lcov, run_stock

GCC = Gcc(MAIN_GCC)
KINDS = ("lines", "functions", "branches")


def report(*arguments, **options):
    return json.loads(shmprof("report", "--json", *arguments, **options).stdout)


def shares(entry, kinds=KINDS):
    return {kind: (entry[kind]["hit"], entry[kind]["found"]) for kind in kinds}


def by_name(reported, kinds=KINDS):
    files = {Path(file["path"]).name: shares(file, kinds) for file in reported["files"]}
    return files | {"TOTAL": shares(reported["total"], kinds)}


def llvm_cov_report(binary, profiles, *options):
    run(LLVM_PROFDATA, "merge", *profiles, "-o", "stock.profdata")
    text = run(LLVM_COV, "report", binary, "-instr-profile=stock.profdata", *options).stdout
    found = {}
    for name, *cells in (line.split() for line in text.splitlines() if "%" in line):
        totals = {
            kind: (int(cells[at]), int(cells[at + 1]))
            for kind, at in zip(KINDS, (6, 3, 9), strict=True)
        }
        found[Path(name).name] = {kind: (n - missed, n) for kind, (n, missed) in totals.items()}
    return found


@pytest.mark.parametrize(
    "sources",
    [
        ["sample.c", "sample_library.c"],
        ["shapes.cpp", "shapes_library.cpp"],
        ["corners.c"],
        ["kinds.cpp"],
    ],
    ids=str,
)
@pytest.mark.breadth
def test_totals_equal_those_of_llvm_cov(daemon, build, sources):
    options = {"compiler": f"clang++-{MAIN_VERSION}" if "cpp" in sources[0] else CLANG}
    stock = build("program", *sources, stock=True, **options)
    run(build("program", *sources, **options), env=daemon.env)
    expected = llvm_cov_report(stock, run_stock(stock, directory=".")[1])
    if sources == ["corners.c"]:  # here llvm-cov's total lacks a line that its own export lists
        export = run(LLVM_COV, "export", "-format=lcov", "-instr-profile=stock.profdata", stock)
        (counts,) = (file["DA"].values() for file in read_lcov(export.stdout).values())
        for entry in expected.values():
            entry["lines"] = sum(map(bool, counts)), len(counts)
    assert by_name(report(env=daemon.env)) == expected


def test_totals_equal_those_of_llvm_cov_for_rust_closures_and_generics(daemon):
    source = """
        fn twice<T: Copy + std::ops::Add<Output = T>>(value: T) -> T { value + value }
        fn unused<T>(value: T) -> T { value }
        fn main() {
            let total: u32 = (0..5).map(|n| {
                if n > 9 { unreachable!() }
                twice(n)
            }).filter(|n| n % 4 == 0).sum();
            let never = || twice(1.5);
            if total == 0 { never(); }
        }
    """
    rustc = [
        "rustc",
        "--crate-name",
        "main",
        "-Awarnings",
        "-Cinstrument-coverage",
        write("main.rs", source),
    ]
    run(*rustc, "-o", "stock-main")
    run("shmprof-rustc", *rustc)
    run("./main", env=daemon.env)
    profiles = run_stock("./stock-main", directory=".")[1]
    expected = llvm_cov_report("stock-main", profiles, "-ignore-filename-regex=library/")
    # That report counts a line once for each function on it, and the export lists it once.
    exported = run(
        LLVM_COV, "export", "-format=lcov", "stock-main", "-instr-profile=stock.profdata"
    )
    counts = read_lcov(exported.stdout)[os.path.abspath("main.rs")]["DA"].values()
    lines = {"lines": (sum(map(bool, counts)), len(counts))}
    assert by_name(report(env=daemon.env)) == {name: one | lines for name, one in expected.items()}
    names = {one["name"] for one in report("--by", "function", env=daemon.env)["functions"]}
    assert {"main::main", "main::twice::<u32>"} <= names


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_totals_equal_those_of_gcov(gcc, daemon, language):
    sources = (
        ["sample.c", "sample_library.c"]
        if language == "c"
        else ["shapes.cpp", "shapes_library.cpp"]
    )
    gcc.compiler("--coverage", driver="gcc" if language == "c" else "g++")(
        *sources, "-o", "program"
    )
    run("./program")
    run("./program", env=daemon.env)
    text = run(gcc.tool("gcov"), "-b", "-n", *Path().glob("*.gcda")).stdout
    pattern = (
        r"File '(.*)'\nLines executed:(.*)% of (\d+)\n(?:.*\nTaken at least once:(.*)% of (\d+))?"
    )
    expected = {}
    for path, *cells in re.findall(pattern, text):
        pairs = zip(("lines", "branches"), cells[::2], cells[1::2], strict=True)
        found = {
            kind: (round(float(part or 0) * int(n or 0) / 100), int(n or 0))
            for kind, part, n in pairs
        }
        expected |= {Path(path).name: found} if path.startswith(str(PROGRAMS)) else {}
    ours = by_name(report(env=daemon.env | gcc.env), ("lines", "branches"))
    del ours["TOTAL"]
    if language == "cpp":  # some versions of gcov count a template for each instance
        del ours["shapes.hpp"], expected["shapes.hpp"]
    assert ours == expected


def test_totals_equal_those_of_coverage_py(here):
    # coverage.py has stopped by the time that finalisers run at exit.
    text = (PROGRAMS / "python/constructs.py").read_text().replace("__del__", "finalise")
    program = write("code/constructs.py", text)
    write("code/unused.py", "def nothing(value):\n    return 1 if value else 2\n")
    coverage = [sys.executable, "-m", "coverage"]
    run(*coverage, "run", "--branch", "--source", here / "code", program)
    totals = json.loads(run(*coverage, "json", "-o", "-").stdout)["totals"]
    shmprof("run", "--python", "--branch", "--source", "code", "--", sys.executable, program)
    assert shares(report()["total"], ("lines", "branches")) == {
        "lines": (totals["covered_lines"], totals["num_statements"]),
        "branches": (totals["covered_branches"], totals["num_branches"]),
    }


def test_one_report_covers_c_cpp_rust_and_python(daemon, build, here):
    workspace = copy_workspace(here)
    shmprof("cargo", "--coverage", "build", cwd=workspace)
    run(workspace / "target/debug/server", env=daemon.env)
    run(build.sample(compiler=GCC.cc), env=daemon.env)
    run(
        build("shapes", "shapes.cpp", "shapes_library.cpp", compiler=f"clang++-{MAIN_VERSION}"),
        env=daemon.env,
    )
    script = write("script.py", "print(1)\n")
    shmprof("run", "--python", "--", sys.executable, script, env=daemon.env)
    files = by_name(report("--strict", env=daemon.env))
    assert all(
        files[name]["lines"][0] for name in ("sample.c", "shapes.cpp", "main.rs", "script.py")
    )
    total = files.pop("TOTAL")["lines"]
    assert total == tuple(map(sum, zip(*(file["lines"] for file in files.values()), strict=True)))
    assert f"{total[0]}/{total[1]}" in shmprof("report", env=daemon.env).stdout.splitlines()[-1]


def test_the_period_and_the_losses_stand_at_the_top(daemon, start, build):
    server = start().do(f"load 0 {build.plugin()}", "unload 0", f"attach {daemon.socket}")
    server.finish()
    lines = shmprof("report", env=daemon.env).stdout.splitlines()
    assert re.fullmatch(r"Observed for \d+ (ms|s|min), from 20.* to 20.*: driver", lines[0])
    assert lines[1].startswith("loss: driver: a library")
    assert "not complete" in error_of("report", "--strict", env=daemon.env)


def test_fail_under_goes_by_the_lines_that_the_filters_leave(daemon, build):
    run(build.sample(), env=daemon.env)
    options = ["--exclude", "*_library.c"]
    (file,) = report(*options, env=daemon.env)["files"]
    percent = file["lines"]["percent"]
    shmprof("report", *options, "--fail-under", percent, env=daemon.env)
    failed = shmprof(
        "report", *options, "--fail-under", f"{percent + 0.01}%", env=daemon.env, status=1
    )
    assert ("sample.c" in failed.stdout, "--fail-under asks" in failed.stderr) == (True, True)
    for wrong in ("101", "nan", "most"):
        shmprof("report", "--fail-under", wrong, env=daemon.env, status=2)


def test_cobertura_has_what_lcov_has(daemon, build):
    run(build.sample(), env=daemon.env)
    shmprof("export", "--format", "cobertura", "-o", "coverage.xml", env=daemon.env)
    expected, top = export_lcov(env=daemon.env)[0], ElementTree.parse("coverage.xml").getroot()
    for element in top.iter("class"):
        file = expected.pop(element.get("name"))
        assert Path(top.findtext("sources/source"), element.get("filename")).exists()
        lines = {int(line.get("number")): line for line in element.find("lines")}
        assert {number: int(line.get("hits")) for number, line in lines.items()} == file["DA"]
        for number in {line for line, _, _ in file["BRDA"]}:
            taken = [bool(count) for (line, _, _), count in file["BRDA"].items() if line == number]
            assert lines[number].get("condition-coverage").endswith(f"({sum(taken)}/{len(taken)})")
    assert expected == {}
    hits = [int(line.get("hits")) for line in top.findall(".//class/lines/line")]
    assert (int(top.get("lines-covered")), int(top.get("lines-valid"))) == (
        sum(map(bool, hits)),
        len(hits),
    )


RELEASE = """
    static int helper(int value) {{ return value + {number}; }}
    int edited(int value) {{ {edit} return helper(value); }}
    int dead(void) {{ return 1; }}
    int {only_here}(void) {{ return 2; }}
    int other(void);
    int main(int argc, char **argv) {{ return argc > 1 ? !edited(1) : argv ? 0 : other(); }}
"""
OTHER = "static int helper(void) { return 3; }\nint other(void) { return helper(); }\n"


def never_run(*arguments, **options):
    functions = report("--never-run", *arguments, **options)["functions"]
    return sorted(f"{Path(one['path']).name} {one['name']}" for one in functions)


@pytest.mark.parametrize("compiler", [CLANG, GCC.cc])
@pytest.mark.parametrize("place", ["beside it", "over it"])
@pytest.mark.breadth
def test_a_function_that_ran_before_it_was_edited_has_run(daemon, compiler, place):
    releases = [("", "removed", ["go"]), ("\nif (value > 5) return 0;\n", "added", [])]
    for number, (edit, only_here, arguments) in enumerate(releases, 1):
        top = Path(f"release-{number}" if place == "beside it" else "release")
        write(top / "src/main.c", RELEASE.format(number=number, edit=edit, only_here=only_here))
        write(top / "lib/other.c", OTHER)
        shmprof("cc", "--coverage", compiler, "src/main.c", "lib/other.c", "-o", "server", cwd=top)
        run(top / "server", *arguments, env=daemon.env)
    expected = ["main.c added", "main.c dead", "other.c helper", "other.c other"]
    assert never_run("--strict", env=daemon.env) == expected
    assert "4 of 7 functions never ran" in shmprof("report", "--never-run", env=daemon.env).stdout


@pytest.mark.parametrize("names", [("server", "server"), ("shop", "billing")])
def test_two_services_whose_binaries_share_a_name_are_both_listed(daemon, names):
    for service, name in zip(("shop", "billing"), names, strict=True):
        shared = "void a(void) {} void b(void) {} void c(void) {}" * (names[0] != names[1])
        calls = "a(); b(); c();" * bool(shared)
        text = f"{shared}\nvoid dead_in_{service}(void) {{}}\nint main(void) {{ {calls} }}"
        shmprof(
            "cc", "--coverage", CLANG, write(f"{service}/main.c", text), "-o", f"{service}/server"
        )
        run(f"{service}/server", env=daemon.env | {"SHMPROF_NAME": name})
    assert never_run(env=daemon.env) == ["main.c dead_in_billing", "main.c dead_in_shop"]


def test_rust_functions_are_known_again_under_other_hashes(daemon):
    source = """
        fn generic<T>(value: T) -> T { value }
        fn edited() -> u8 { %s }
        fn dead() {}
        fn main() { if std::env::args().count() > 1 { %s } }
    """
    releases = [("1", "generic(edited());", ["go"]), ("2 + 3", "edited(); dead();", [])]
    for number, (body, calls, arguments) in enumerate(releases):
        write("app.rs", source % (body, calls))
        run(
            "shmprof-rustc",
            "rustc",
            *("--crate-name", "app", "-Awarnings"),
            "-Cinstrument-coverage",
            f"-Cmetadata={number}",
            "app.rs",
        )
        run("./app", *arguments, env=daemon.env)
    assert never_run(env=daemon.env) == ["app.rs app::dead"]


@pytest.mark.parametrize("place", ["beside it", "over it"])
def test_a_python_function_that_ran_before_it_was_edited_has_run(daemon, place):
    for number, call in enumerate(["edited()", "pass"]):
        top = f"release-{number}" if place == "beside it" else "release"
        text = (
            "\n" * number + f"def edited():\n    return {number}\ndef dead():\n    pass\n{call}\n"
        )
        write(f"{top}/app/main.py", text)
        write(f"{top}/app/other.py", "def edited():\n    pass\n")
        command = [sys.executable, os.path.abspath(f"{top}/app/main.py")]
        shmprof("run", "--name", "app", "--python", "--source", top, "--", *command, env=daemon.env)
    assert never_run(env=daemon.env) == ["main.py dead", "other.py edited"]


def test_numbered_programs_one_line_of_functions_and_an_endless_loop_are_told_apart(daemon, start):
    source = """
        #include <unistd.h>
        #define ONE(name) int name(void) { return 1; }
        ONE(used) ONE(unused)
        void spin(void) { for (volatile long turn = 0;; turn++); }
        int main(void) { write(used(), "0\\n", 2); spin(); }
    """
    for name in ("test_1", "test_2"):
        shmprof("cc", "--coverage", GCC.cc, "-w", write(f"{name}.c", source), "-o", name)
        start(f"./{name}", env=daemon.env).answer()
    wait_until(lambda: all(one.segments["arcs"].max() > 9 for one in daemon.snapshot().series))
    assert never_run(env=daemon.env) == ["test_1.c unused", "test_2.c unused"]


def test_an_older_function_that_cannot_be_named_is_a_loss(daemon):
    for number in (1, 2):
        text = "static int helper(void) { return 0; }\n"
        text += "int main(int argc, char **argv) { return argc > 1 ? helper() : 0; }"
        source = write(f"{number}/main.c", text)
        shmprof("cc", "--coverage", "--no-map", GCC.cc, source, "-o", source.with_name("app"))
        run(source.with_name("app"), *["go"] * (number == 1), env=daemon.env)
    os.rename("1", "archive")
    assert "cannot be read whole" in report("--never-run", env=daemon.env)["losses"][0]
    assert never_run("--strict", "--binary", "archive/app-main.gcno", env=daemon.env) == []
