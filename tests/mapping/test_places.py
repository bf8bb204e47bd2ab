"""Telling the files of different programs apart, and joining those of one program."""

import shutil
import sys
from pathlib import Path

from tests.support.commands import run, shmprof
from tests.support.compilers import CLANG
from tests.support.projects import TAX, calls, commit, deploy, git, lcov_in, main_of, report_in
from tests.support.python import write

SERVICE = (
    "int tax(int);\nint job_{0}(void) {{ return tax(0); }}\nint main() {{ return job_{0}(); }}\n"
)


def build_and_run(daemon, place, name="server"):
    sources = sorted(path.relative_to(place) for path in Path(place).rglob("*.c"))
    shmprof("cc", "--coverage", CLANG, *sources, "-o", name, cwd=place)
    run(Path(place, name).absolute(), env=daemon.env)


def run_python(daemon, script, *roots, **variables):
    sources = [word for root in roots for word in ("--source", root)]
    shmprof("run", "--python", *sources, "--", sys.executable, script, env=daemon.env | variables)


def never_run(directory, daemon):
    listed = report_in(directory, "--never-run", "--strict", env=daemon.env)
    return [one["name"] for one in listed["functions"]]


def test_services_that_were_built_at_one_path_each_get_their_own_files(daemon):
    files = {f"s{number}/src/main.c": SERVICE.format(number) for number in range(10)}
    commit("origin", files | {f"s{number}/src/tax.c": TAX for number in range(10)}, "v1")
    for number in (1, 9):
        shutil.copytree(f"origin/s{number}", "app")
        build_and_run(daemon, "app")
        shutil.rmtree("app")
    expected = {
        **{f"s{number}/src/main.c": {f"job_{number}": 1, "main": 1} for number in (1, 9)},
        **{f"s{number}/src/tax.c": {"tax": 1} for number in (1, 9)},
    }
    found, said = lcov_in("origin", "--strict", env=daemon.env)
    assert ({path: calls(file) for path, file in found.items()}, said) == (expected, "")

    # Now only the history tells which main.c is whose.
    commit("origin", {name: "//\n" + text for name, text in files.items()}, "v2")
    found, said = lcov_in("origin", env=daemon.env)
    assert {path: calls(file) for path, file in found.items()} == expected
    assert "changed after the build" in said


def test_a_file_that_fits_two_copies_comes_with_a_warning(daemon):
    commit("origin", dict.fromkeys(["a/main.c", "b/main.c"], main_of(1) + TAX), "v1")
    shutil.copytree("origin/b", "app")
    build_and_run(daemon, "app")
    found, said = lcov_in("origin", env=daemon.env)
    assert (list(found), "b/main.c)" in said, "nothing tells" in said) == (["a/main.c"], True, True)


def test_an_older_release_is_joined_in_a_shallow_clone(daemon):
    first = main_of(2).replace("return 0;\n}", "return added_2() - 1;\n}")
    commit("origin", {"src/main.c": first, "lib/tax.c": "//\n" + TAX}, "v1")
    commit("origin", {"src/main.c": main_of(3), "lib/tax.c": TAX}, "v2")
    for tag, place in (("v1", "build-1"), ("v2", "build-2")):
        deploy("origin", tag, place, daemon, CLANG)
    git("clone", "-q", "--depth=1", Path("origin").absolute().as_uri(), "clone", cwd=".")
    assert list(lcov_in("clone", env=daemon.env)[0]) == ["lib/tax.c", "src/main.c"]
    assert never_run("clone", daemon) == ["added_3"]


def test_two_programs_of_one_name_with_one_function_in_common_stay_apart(daemon):
    usage = "int usage(void) { return 0; }\n"
    write("a/main.c", usage + "int main(void) { return usage(); }\n")
    write("b/main.c", usage + main_of(2) + TAX)
    for place in "ab":
        build_and_run(daemon, place)
    found, said = lcov_in(".", env=daemon.env)
    assert (list(found), said) == (["a/main.c", "b/main.c"], "")


def test_another_project_with_the_same_vendored_files_keeps_its_own(daemon, here):
    vendored = {"lib/tax.c": TAX, "lib/more.c": "int more(void) { return 1; }\n"}
    commit("origin", vendored | {"src/main.c": main_of(3)}, "v1")
    commit("other", vendored | {"src/main.c": SERVICE.format(1)}, "v1")
    build_and_run(daemon, "other", "other")
    assert list(lcov_in("origin", env=daemon.env)[0]) == [
        *sorted(vendored),
        f"{here}/other/src/main.c",
    ]

    # A copy of this project with an edit of its own is still this project.
    commit("copy", vendored | {"src/main.c": main_of(4)}, "v1")
    build_and_run(daemon, "copy")
    found, said = lcov_in("origin", "--name", "server", env=daemon.env)
    assert ("added_4" in calls(found["src/main.c"]), "changed after" in said) == (True, True)


def test_a_build_with_no_map_is_no_proof_of_a_revision(daemon):
    commit("origin", {"main.c": "int main(void) { return 0; }\n"}, "v1")
    commit("origin", {"main.c": main_of(2) + TAX}, "v2")
    shmprof("cc", "--coverage", "--no-map", CLANG, "main.c", "-o", "../server", cwd="origin")
    run("./server", env=daemon.env)
    result = shmprof("report", "--revision=v1", "--strict", cwd="origin", env=daemon.env, status=1)
    assert "has no hash of" in result.stdout + result.stderr
    git("checkout", "-q", "v1", cwd="origin")
    assert "changed after the build" in lcov_in("origin", env=daemon.env)[1]


def test_a_python_root_that_nothing_imported_follows_the_others_or_is_a_loss(daemon, here):
    files = {"shop/run.py": "import shop.views\n", "shop/views.py": "a = 1\n"}
    files |= {"plugins/__init__.py": "", "plugins/idle.py": "b = 1\n"}
    commit("origin", {f"src/{name}": text for name, text in files.items()}, "v1")
    shutil.copytree("origin/src", "app")
    run_python(daemon, "app/shop/run.py", "app/shop", "app/plugins", PYTHONPATH=here / "app")
    shutil.rmtree("app")
    found, said = lcov_in("origin", "--strict", env=daemon.env)
    assert (found["src/plugins/idle.py"]["DA"], said) == ({1: 0}, "")
    shutil.rmtree("origin/src/plugins")
    assert "app/plugins, which was to be measured" in lcov_in("origin", env=daemon.env)[1]
    assert lcov_in("origin", "--strict", "--exclude", "plugins", env=daemon.env)[1] == ""


def test_a_python_file_that_the_newest_release_has_not_imported_is_at_zero(daemon):
    text = "def used():\n    return 1\n\ndef idle():\n    return 2\n"
    first = {"run.py": "import same, lazy\nlazy.used()\n", "lazy.py": text, "same.py": "a = 1\n"}
    for tag, files in (("v1", first), ("v2", {"run.py": "import same\n", "lazy.py": "#\n" + text})):
        commit("origin", files, tag)
        git("clone", "-q", "origin", tag, cwd=".")
        run_python(daemon, f"{tag}/run.py", tag)
        shutil.rmtree(tag)
    assert lcov_in("origin", env=daemon.env)[0]["lazy.py"]["DA"] == {2: 0, 3: 0, 5: 0, 6: 0}
    assert lcov_in("origin", "--all-releases", env=daemon.env)[0]["lazy.py"]["DA"][3] == 1
    assert never_run("origin", daemon) == ["idle"]


def test_a_python_file_that_a_deploy_in_place_has_deleted_leaves_the_report(daemon):
    write("app/old.py", "a = 1\n")
    write("app/made.py", "b = 1\n")
    run_python(daemon, write("app/run.py", "import made, old\n"), "app")
    Path("app/old.py").unlink()
    run_python(daemon, write("app/run.py", "import made\n"), "app")
    found, said = lcov_in("app", "--strict", env=daemon.env)
    assert (list(found), "old.py" in said) == (["made.py", "run.py"], True)
    Path("app/made.py").unlink()
    assert "made.py" in lcov_in("app", env=daemon.env)[0]


def test_never_run_lists_the_functions_of_two_python_services_with_one_name(daemon):
    for name in "ab":
        write(f"{name}/idle_{name}.py", f"def idle_{name}():\n    pass\n")
        script = write(f"{name}/run.py", f"import idle_{name}\n")
        run_python(daemon, script, name)
    assert never_run(".", daemon) == ["idle_a", "idle_b"]
