"""`report --diff` on real repositories. A comment in each program says what its line should get."""

import json
import re
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from shmprof.report.markdown import MOST_BYTES
from tests.support.commands import error_of, run, shmprof
from tests.support.compilers import CLANG
from tests.support.projects import commit, git, line_of
from tests.support.python import CLIENT, write

OLD = """\
int puts(const char *);
static int pick(int value, int other) {
    return value + other;
}
int main(int argc, char **argv) {
    if (argc > 5)
        pick(argc,
             1);
    return 0;
}
"""
NEW = """\
int puts(const char *);
static int pick(int value, int other) {
    return value + other;
}
int main(int argc, char **argv) {
    if (argc > 5)
        pick(argc,
             1);
    if (argc > 1) /* ran, partial */
        puts("many"); /* missed */
    if (argc > 9) puts("never"); /* LCOV_EXCL_LINE */
    puts("one"); /* ran */
#ifdef _WIN32
    puts("elsewhere"); /* uncompiled */
#endif
    return 0;
}
"""
FUNCTION = "int {}(void) {{\n    return 1;\n}}\n"
KINDS = "ran", "missed", "missed_continued", "partial", "unknown", "uncompiled"
SNAPSHOT = "../counts.snapshot"


@pytest.fixture(autouse=True)
def project(here, monkeypatch):
    commit(here / "app", {"main.c": OLD, "shop/__init__.py": ""}, "v1")
    monkeypatch.chdir(here / "app")


def measure(*options, compiler="gcc", sources=("main.c",)):
    shmprof("cc", "--coverage", *options, compiler, *sources, "-o", "../program")
    shmprof("run", "-o", SNAPSHOT, "--", "../program")


def measure_python(code, *options):
    command = sys.executable, "-B", "-c", code
    shmprof("run", "-o", SNAPSHOT, "--python", *options, "--", *command)


def report(*arguments, since="v1", status=0, **options):
    return shmprof("report", SNAPSHOT, "--diff", since, *arguments, status=status, **options)


def files_of(*arguments, **options):
    """Each file by its name, and what the command said."""
    result = report("--json", *arguments, **options)
    fields = json.loads(result.stdout)
    assert fields["failures"] == re.findall(r"shmprof: error: (.*)", result.stderr)
    return {Path(one["path"]).name: one for one in fields["diff"]["files"]}, result.stderr


def statuses(*arguments, **options):
    files, said = files_of(*arguments, **options)
    return {name: one["status"] for name, one in files.items()}, said


def assert_as_marked(file, text):
    marks = [re.findall(r"\w+", re.split(r"/\*|# ", line + "# ")[1]) for line in text.splitlines()]
    expected = {kind: [at for at, own in enumerate(marks, 1) if kind in own] for kind in KINDS}
    assert {kind: file[kind] for kind in KINDS} == expected


@pytest.mark.parametrize("compiler", ["gcc", CLANG])
def test_changed_lines_and_branches_decide_the_gate(compiler):
    write("main.c", NEW)
    measure(compiler=compiler)
    files, _ = files_of("--fail-under", "50")
    assert_as_marked(files["main.c"], NEW)
    assert files["main.c"]["branches"] == {"hit": 1, "found": 2, "percent": 50}
    result = report("--fail-under", "67", status=1)
    assert f"main.c:{line_of(NEW, 'missed')}: not run\n" in result.stdout
    assert result.stdout.endswith("2 of 3 changed lines ran (66.6%).\n")
    assert "66.6% of the changed lines ran" in result.stderr
    assert "not compiled" in report("--fail-under", "51", status=1).stderr


def test_the_counts_of_another_directory_are_judged_on_a_revision():
    commit(".", {"main.c": NEW}, "v2")
    measure()
    git("clone", "-q", ".", "../clone", cwd=".")
    write("../clone/main.c", OLD + "/* This edit is no part of the revision. */\n")
    assert_as_marked(files_of("--revision", "v2", cwd="../clone")[0]["main.c"], NEW)
    assert statuses(cwd="../clone", status=1)[0] == {"main.c": "stale"}


def test_line_ends_and_settings_of_git_change_nothing():
    write(".git/info/attributes", "* -diff\n")
    with open(".git/config", "a") as config:
        config.write("[color]\nui=always\n[diff]\nnoprefix\ninterHunkContext=9\nexternal=false\n")
    Path("main.c").write_text(NEW, newline="\r\n")
    measure()
    settings = {"GIT_CONFIG_GLOBAL": Path(".git/config").absolute(), "GIT_DIFF_OPTS": "-u5"}
    assert_as_marked(files_of(env=settings)[0]["main.c"], NEW)


def test_a_statement_that_changed_on_a_line_with_no_count_does_not_pass():
    text = OLD.replace("pick(argc,", "pick(argc, /* missed_continued */")
    commit(".", {"main.c": text}, "v2")
    write("main.c", text := text.replace(" 1);", " 2);"))
    measure()
    files, said = files_of("--fail-under", "1", since="v2", status=1)
    assert_as_marked(files["main.c"], text)
    assert "0.0% of the changed statements" in said


def test_any_edit_after_the_build_says_rebuild():
    commit(".", {"tax.c": FUNCTION.format("tax"), "gone.c": FUNCTION.format("x" * 99)}, "v2")
    measure(sources=["main.c", "tax.c", "gone.c"])
    assert report("--fail-under", "100", since="v2").stdout.endswith("was added or edited.\n")
    write("main.c", OLD.replace("    return 0;\n", ""))
    git("mv", "tax.c", "duty.c", cwd=".")
    Path("gone.c").unlink()
    assert statuses(since="v2", status=1)[0] == {"main.c": "stale", "duty.c": "stale"}
    result = report(since="v2", status=1)
    assert "present text of duty.c, main.c. Rebuild" in result.stderr
    assert "warning: the change deletes gone.c" in result.stdout


@pytest.mark.unforked
def test_a_renamed_file_has_only_its_edits():
    Path("main.c").unlink()
    write("src/start.c", text := OLD.replace("return 0;", "return !argc; /* ran */"))
    measure(sources=["src/start.c"])
    files, _ = files_of("--fail-under", "100")
    assert_as_marked(files["start.c"], text)
    assert files["start.c"]["old_path"] == str(Path("main.c").absolute())


def test_code_that_nothing_loaded_fails_until_it_is_excluded():
    measure()
    with_code = {"new.c": FUNCTION.format("new"), "inline.h": "static " + FUNCTION.format("f")}
    with_code |= {"lib.rs": "fn f() {\n    g();\n}\n", "tool.py": "print(1)\n"}
    without = {"api.h": "int f(void);\n", "mod.rs": "pub mod a;\n", "empty.py": '"""Empty."""\n'}
    for name, text in (with_code | without | {"run.js": "f();\n"}).items():
        write(Path("port", name), text)
    Path("link.c").symlink_to("main.c")
    found, said = statuses(status=1)
    expected = dict.fromkeys(with_code, "not-loaded") | dict.fromkeys(without, "no-code")
    assert found == expected | {"run.js": "not-source"}
    assert re.search(r"nothing loaded port/inline.h, .*Rebuild.*\.gitignore", said)
    write("shmprof.toml", 'exclude = ["port"]\nfail-under = 100\n')
    shown = report().stdout
    assert ("Excluded: port/api.h" in shown, "warning" in shown) == (True, False)
    assert statuses("--exclude", "x", "--include", "main.c")[0]["new.c"] == "excluded"


def test_a_new_program_that_never_ran_is_not_loaded():
    write("tool.c", "int main(void) {\n    return 0;\n}\n")
    shmprof("cc", "--coverage", CLANG, "tool.c", "-o", "../tool")
    measure(compiler=CLANG)
    file = files_of("--binary", "../tool", status=1)[0]["tool.c"]
    assert (file["status"], file["missed"]) == ("not-loaded", [1, 2, 3])


def test_a_build_with_no_map_proves_nothing():
    write("main.c", NEW)
    measure("--no-map")
    found, said = statuses(status=1)
    assert (found, "without --no-map" in said) == ({"main.c": "unproven"}, True)


def test_a_root_below_the_top_and_a_submodule():
    commit("../lib", {"tax.c": FUNCTION.format("tax")}, "v1")
    git("-c", "protocol.file.allow=always", "submodule", "add", "../lib", "src/lib", cwd=".")
    commit(".", {}, "v2")
    write("src/lib/tax.c", text := FUNCTION.format("tax").replace("1;", "2; /* missed */"))
    write("other/new.c", FUNCTION.format("new"))
    write("main.c", NEW)
    measure(sources=["main.c", "src/lib/tax.c"])
    files, _ = files_of("--root", "src", since="v2")
    assert_as_marked(files["tax.c"], text)
    assert_as_marked(files["main.c"], NEW)
    assert files["new.c"]["status"] == "out-of-scope"
    git("update-index", "--cacheinfo", f"160000,{'1' * 40},src/lib", cwd=".")
    git("commit", "-qm", "A commit that the submodule lacks", cwd=".")
    assert statuses("--root", "src", since="HEAD", status=1)[0]["lib"] == "unreadable"


PRICES = """\
def price(amount, member):
    if amount < 0:  # pragma: no cover
        raise ValueError
    if member:  # ran, partial
        return round(  # missed_continued
            amount * 0.9,
        )
    return amount  # ran
"""


def test_python_inside_and_outside_the_source():
    old = PRICES.replace("0.9", "0.8").replace("# ran", "").replace("ValueError", "KeyError")
    commit(".", {"shop/prices.py": old, "shop/idle.py": "A = 1\n"}, "v2")
    write("shop/prices.py", PRICES)
    write("shop/idle.py", "A = 2\n")
    write("tests/test_prices.py", "assert True\n")
    write("shop/empty/__init__.py", "")
    program = "from shop.prices import price; price(5, 0)"
    measure_python(program, "--source", "shop", "--branch")
    files, _ = files_of(since="v2")
    assert_as_marked(files["prices.py"], PRICES)
    assert (files["idle.py"]["missed"], files["test_prices.py"]["status"]) == ([1], "out-of-scope")

    write("shop/new.py", "B = 1\n")
    write("shop/broken.py", "def (\n")
    write("shop/prices.py", PRICES + "C = 1\n")
    assert statuses(since="v2", status=1)[0] == {
        "__init__.py": "no-code",
        "broken.py": "unreadable",
        "idle.py": "measured",
        "new.py": "not-loaded",
        "prices.py": "stale",
        "test_prices.py": "out-of-scope",
    }
    measure_python(program)
    assert statuses(since="v2", status=1)[0]["test_prices.py"] == "not-loaded"


def test_an_installed_copy_does_not_put_its_package_out_of_scope():
    commit(".", {"src/cart/__init__.py": "A = 1\n", "shop/prices.py": "B = 1\n"}, "v2")
    write("src/cart/__init__.py", "A = 2\n")
    write("../installed/cart/__init__.py", "something = 'else'\n")
    program = "import sys; sys.path += ['../installed']; import cart, shop.prices"
    measure_python(program, "--source", "shop", "--source", "../installed/cart")
    assert statuses(since="v2", status=1)[0]["__init__.py"] in ("not-loaded", "stale")


def test_lines_from_before_an_attach_cannot_pass_the_gate(daemon):
    write("shop/late.py", text := "def late():  # unknown\n    return 1  # ran\n")
    program = "import shop.late, shmprof.client as c; c.attach(source='shop'); shop.late.late()"
    run(sys.executable, "-B", "-c", program, env=daemon.env | CLIENT)
    shmprof("snapshot", "-o", SNAPSHOT, env=daemon.env)
    assert_as_marked(files_of("--fail-under", "50")[0]["late.py"], text)
    assert "from the start" in report("--fail-under", "51", status=1).stderr


def test_mistakes_get_their_remedy():
    commit(".", {"main.c": NEW}, "v2")
    measure()
    commit("../other", {"other.c": FUNCTION.format("other")}, "v1")
    git("config", "uploadpack.allowFilter", "true", cwd=".")
    git("clone", "-q", "--filter=blob:none", Path.cwd().as_uri(), "../partial", cwd=".")
    asked = "report", Path(SNAPSHOT).absolute(), "--diff"
    assert "no commit 'main~9'" in error_of(*asked, "main~9")
    assert "no commit ''" in error_of(*asked, "")
    assert "need a git checkout" in error_of(*asked, "v1", cwd="..")
    assert "none of the counted files" in error_of(*asked, "v1", cwd="../other")
    git(*error_of(*asked, "v1", cwd="../partial").split("`")[1].split()[1:], cwd="../partial")
    assert_as_marked(files_of(cwd="../partial")[0]["main.c"], NEW)
    assert "leave out --never-run" in report("--never-run", status=2).stderr
    assert "not both" in report("--json", "--markdown", status=2).stderr


def rendered(markdown):
    """The text of the code spans and blocks, the rest of the text, and all other markup."""
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    tokens = [one for block in blocks for one in block.children or [block]]
    code = [one.content for one in tokens if one.type.startswith("code")]
    text = " ".join(one.content for one in tokens if one.type == "text")
    return code, text, {one.content for one in tokens if one.type.startswith("html")}


def test_markdown_keeps_names_as_text_and_states_a_failure():
    name = "`a|b` <img src=x> @team [c](d) *e* &amp; \\|.c"
    write(name, NEW)
    measure(sources=[name])
    failing = "report", SNAPSHOT, "--markdown", "--fail-under", "99"
    for options in [], ["--diff", "v1"], ["--by", "function"]:
        code, text, html = rendered(shmprof(*failing, *options, status=1).stdout)
        assert any(name in one for one in code)
        assert ("@team" in text, "Coverage failed" in text, html - {"<br>"}) == (False, True, set())


def test_markdown_fits_a_comment_and_keeps_the_worst_files():
    files = {f"shop/{'é' * 100}{number}.py": "A = 1\n" for number in range(300)}
    for name, text in (files | {"shop/über.py": "A = 1\nB = 2\n"}).items():
        write(name, text)
    measure_python("import shop", "--source", "shop")
    for options, status in ([], 0), (["--diff", "v1"], 1):
        markdown = shmprof("report", SNAPSHOT, "--markdown", *options, status=status).stdout
        assert len(markdown.encode()) <= MOST_BYTES < 65536
        left = int(re.search(r"(\d+) more rows", markdown)[1])
        rows = re.findall(r"(?m)^\| `(.*?)`", markdown)
        assert (rows[0], len(rows) + left, "(0/302)" in markdown) == ("shop/über.py", 301, True)
