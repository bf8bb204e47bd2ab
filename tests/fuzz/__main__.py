"""
Fuzz each parser with atheris. The corpus and any failing input are kept in .cache/fuzz.

    make fuzz [SECONDS=60]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["shmprof"]):
    from tests.fuzz.seeds import make_seeds
    from tests.fuzz.targets import feed
    from tests.support.commands import ROOT

CORPUS = ROOT / ".cache" / "fuzz"


def fuzz(name, seconds):
    options = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={CORPUS}/{name}-"]
    atheris.Setup(
        [
            sys.argv[0],
            *options,
            "-verbosity=0",
            "-print_funcs=0",
            "-print_final_stats=1",
            str(CORPUS / name),
        ],
        lambda data: feed(name, data),
    )
    atheris.Fuzz()


def main():
    seconds = sys.argv[1] if len(sys.argv) > 1 else "60"
    if len(sys.argv) > 2:
        return fuzz(sys.argv[2], seconds)
    with tempfile.TemporaryDirectory() as directory:
        seeds = make_seeds(Path(directory))
    failed = []
    for name, inputs in seeds.items():
        (CORPUS / name).mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(inputs):
            (CORPUS / name / f"seed-{index}").write_bytes(data)
        print(f"Fuzzing {name} for {seconds} s", flush=True)
        if subprocess.call([sys.executable, "-m", "tests.fuzz", seconds, name]):
            failed.append(name)
    return f"Failed: {', '.join(failed)}" if failed else 0


sys.exit(main())
