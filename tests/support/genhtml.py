"""lcov's own reader, as the judge of our lcov files."""

import shutil

from tests.support.commands import run
from tests.support.debian import files_of

# In large C programs, llvm-cov and gcov give some lines that ran with no branch that did, and the
# other way round. So this is for a test that also finds our counts equal to theirs.
AS_STOCK = "inconsistent"


def assert_genhtml_takes(path, *tolerated):
    """The installed one, and version 2.3, which checks much more. It may ignore some categories."""
    architecture = run("dpkg", "--print-architecture").stdout.strip()
    later = files_of("lcov", architecture, "trixie")
    options = ["--quiet", "--branch-coverage", "--no-source", path, "-o", "genhtml"]
    assert run("genhtml", *options).stderr == ""
    # For C it warns that functions have no last line, which the installed one could not read.
    options += [f"--ignore-errors={one},{one}" for one in ("unsupported", *tolerated)]
    command = [later / "usr/bin/genhtml", "--config-file", later / "etc/lcovrc", *options]
    assert run(*command, env={"PERL5LIB": later / "usr/lib/lcov"}).stderr == ""
    shutil.rmtree("genhtml")
