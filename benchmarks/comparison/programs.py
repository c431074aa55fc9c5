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


def install_rabbitmq() -> Path:
    home = WORK_DIR / "rabbitmq"
    installed = home / "installed"
    if not installed.exists():
        if shutil.which("micromamba") is None:
            raise ComparisonError("install micromamba, or name a RabbitMQ with --rabbitmq-home")
        shutil.rmtree(home, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(home)]
        run([*create, "--override-channels", "--channel", "conda-forge", "rabbitmq-server=4"])
        installed.touch()
    return home
