"""GopherLua from Debian's source, unchanged. Unlike a server's, its work is the same each time."""

import shutil

import pytest

from tests.support import debian
from tests.support.commands import run
from tests.support.go import Go, cover_directory, exported
from tests.support.projects import commit

pytestmark = pytest.mark.wide

PACKAGES = ["golang-github-yuin-gopher-lua-dev", "golang-github-chzyer-readline-dev"]
READLINE = "github.com/chzyer/readline"
SCRIPT = """
local words = {}
for i = 1, 2000 do words[i] = tostring(i * 7 % 101) end
table.sort(words)
print(#table.concat(words), ("abc"):gsub("b", "x"))
print(coroutine.wrap(function() coroutine.yield(1) end)(), pcall(error, "x"))
os.exit(3)
"""


def test_the_whole_profile_of_a_module_with_a_vendor_directory_equals_stock(daemon, here):
    sources = debian.files_of_all("gopher-lua", PACKAGES) / "usr/share/gocode/src"
    source = shutil.copytree(sources / "github.com/yuin/gopher-lua", here / "my lua")
    shutil.copytree(sources / READLINE, source / "vendor" / READLINE)
    files = {
        "go.mod": f"module github.com/yuin/gopher-lua\ngo 1.17\nrequire {READLINE} v1.4.0\n",
        "vendor/modules.txt": f"# {READLINE} v1.4.0\n## explicit\n{READLINE}\n",
    }
    commit(source, files, "v1")
    go = Go()
    ours, stock = go.build_both(source, here, "-trimpath", "./cmd/glua")
    printed = run(stock, "-e", SCRIPT, env=cover_directory("counts"), status=3).stdout
    assert run(ours, "-e", SCRIPT, env=daemon.env, status=3).stdout == printed
    expected = go.profile_in("counts")
    assert sum(not line.endswith(" 0") for line in expected.splitlines()) > 1000
    assert exported(cwd=source, env=daemon.env) == expected
