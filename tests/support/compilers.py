"""The real toolchains. One that is missing fails its tests."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from shmprof.protocol import toolchains
from tests.support.commands import PROGRAMS, run, shmprof

MAIN_VERSION = 22
OTHER_VERSIONS = [int(one) for one in toolchains.CLANG.tested if int(one) != MAIN_VERSION]
CLANG = f"clang-{MAIN_VERSION}"
LLVM_PROFDATA = f"llvm-profdata-{MAIN_VERSION}"
LLVM_COV = f"llvm-cov-{MAIN_VERSION}"

STOCK_FLAGS = {
    "--coverage": ["-fprofile-instr-generate", "-fcoverage-mapping"],
    "--pgo": ["-fprofile-generate"],
}
GCC_MODES = {"--coverage": ["--coverage"], "--pgo": ["-fprofile-generate", "-ftest-coverage"]}
GCC_ATOMIC = ["-fprofile-update=atomic"]
STOCK_ATOMIC = [*GCC_ATOMIC, "-mllvm", "-instrprof-atomic-counter-update-all"]


@dataclass(frozen=True)
class Builder:
    """Builds programs from tests/programs into `directory`, each set of arguments once."""

    directory: Path

    @functools.cache  # noqa: B019 (one builder lives as long as the process)
    def __call__(
        self,
        name,
        *arguments,
        mode="--coverage",
        compiler=CLANG,
        stock=False,
        threads=False,
        with_map=True,
    ):
        """`name` is the output's. An argument that names a file in tests/programs is that file."""
        output = self.directory / str(len(list(self.directory.iterdir()))) / name
        output.parent.mkdir(mode=0o755)
        words = [
            PROGRAMS / word if re.search(r"\.c(pp)?$", str(word)) else word for word in arguments
        ]
        if stock:
            include = shmprof("flags", "cflags").stdout.split()
            flags = (
                GCC_MODES
                if re.search(r"(?<!clan)g(cc|\+\+)[-\d]*$", str(compiler))
                else STOCK_FLAGS
            )
            words += (GCC_ATOMIC if flags is GCC_MODES else STOCK_ATOMIC) * threads
            run(compiler, *flags.get(mode, []), *include, *words, "-o", output)
        else:
            options = filter(None, [mode, threads and "--threads", not with_map and "--no-map"])
            shmprof("cc", *options, compiler, *words, "-o", output)
        return output

    def driver(self, *flags, **options):
        return self("driver", "driver.c", *flags, **options)

    def crew(self, *flags, threads=True, **options):
        """The driver, with the commands of crew.h."""
        return self.driver("-DCREW", "-O1", "-w", *flags, threads=threads, **options)

    def sample(self, *flags, **options):
        return self("sample", "sample.c", "sample_library.c", *flags, **options)

    def plugin(self, *flags, name="plugin.so", **options):
        return self(name, "plugin.c", "-shared", "-fPIC", *flags, **options)


@functools.cache
def system_calls():
    macros = run("cc", "-E", "-dM", "-xc", "-", input="#include <sys/syscall.h>").stdout
    return dict(re.findall(r"#define __NR_(\w+) (\d+)", macros))


def call_numbers(*names):
    return " ".join(system_calls()[name] for name in names)
