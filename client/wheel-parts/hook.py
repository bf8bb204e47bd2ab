"""Builds `shmprof-client`, from the tree or from the copy of it that a source release has."""

import runpy
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HERE = Path(__file__).resolve().parent
COPY = "tree"
ROOT = HERE.parent / COPY if (HERE.parent / COPY).is_dir() else HERE.parents[1]
PACKAGES = {"client": "client/shmprof/client", "protocol": "protocol/shmprof/protocol"}
NEEDED_TO_BUILD = ["client/c", "client/shmprof", "protocol", "deploy/build_hook.py", "LICENSE"]


def _sources_in(top: Path) -> Iterator[Path]:
    """A working tree also has what was built in it."""
    for path in sorted(top.rglob("*")) if top.is_dir() else [top]:
        is_built = path.suffix in (".so", ".pyc") or "native" in path.relative_to(ROOT).parts
        if path.is_file() and not is_built:
            yield path


def _lay_out_wheel(top: Path) -> None:
    for name, package in PACKAGES.items():
        for path in _sources_in(ROOT / package):
            inside = path.relative_to(ROOT / package)
            _copy(path, top / "shmprof/_bundled" / name / inside)
            if path.suffix in (".py", ".pyi") and "boot" not in inside.parts:
                # A type checker cannot follow forward.py, and looks here first.
                _copy(path, top / "shmprof-stubs" / name / inside.with_suffix(".pyi"))
        _copy(HERE / "forward.py", top / "shmprof" / f"{name}.py")
    (top / "shmprof-stubs/py.typed").write_text("partial\n")


def _copy(path: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, target)


class ClientHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if self.target_name == "sdist":
            for path in (path for name in NEEDED_TO_BUILD for path in _sources_in(ROOT / name)):
                build_data["force_include"][str(path)] = str(COPY / path.relative_to(ROOT))
            return
        if version == "editable":
            raise SystemExit("shmprof-client cannot be editable. Use `pip install -e` on shmprof.")
        shared, top = runpy.run_path(str(ROOT / "deploy/build_hook.py")), Path(self._scratch.name)
        _lay_out_wheel(top)
        shared["build_extension"](top / "shmprof/_bundled/client" / shared["EXTENSION"].name)
        shared["write_start_files"](top, "shmprof_client")
        build_data["force_include"] |= {str(path): path.name for path in top.iterdir()}
        build_data["extra_metadata"][str(ROOT / "LICENSE")] = "LICENSE"
        build_data.update(shared["PLATFORM"])

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
