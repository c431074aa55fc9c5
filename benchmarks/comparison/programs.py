"""Builds or installs the programs that take part, under `target/`."""

import json
import shutil
from pathlib import Path

from .errors import ComparisonError
from .processes import run

REPOSITORY = Path(__file__).resolve().parents[2]
WORK_DIR = REPOSITORY / "target" / "benchmarks"


def build_waybill() -> Path:
    run(["cargo", "build", "--release", "--locked"], cwd=REPOSITORY, show_progress=True)
    metadata = run(["cargo", "metadata", "--no-deps", "--format-version=1"], cwd=REPOSITORY)
    return Path(json.loads(metadata)["target_directory"]) / "release" / "waybill"


def build_go_client() -> Path:
    binary = WORK_DIR / "goclient"
    source = REPOSITORY / "benchmarks" / "goclient"
    run(["go", "build", "-buildvcs=false", "-o", binary], cwd=source, show_progress=True)
    return binary


def install(name: str, package: str) -> Path:
    """Returns a conda environment that has this package from conda-forge."""
    home = WORK_DIR / name
    installed = home / "installed"
    if not installed.exists():
        if shutil.which("micromamba") is None:
            raise ComparisonError(f"install micromamba, or name an environment with --{name}-home")
        shutil.rmtree(home, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(home)]
        run([*create, "--override-channels", "--channel", "conda-forge", package])
        installed.touch()
    return home
