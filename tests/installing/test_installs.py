"""Outside the checkout, each way to install gives a broker that serves messages and its console."""

import os
import re
import subprocess

import pytest

from support import ROOT
from support.broker import environment
from support.isolated import WITH_LOOPBACK, new_network

pytestmark = pytest.mark.timeout(3600)

# It follows the start of a broker as `$broker`.
USE = """
    until curl -sf http://127.0.0.1:15672/health/ready; do kill -0 $broker; sleep 0.1; done
    waybill send orders "an order"
    waybill receive orders
    curl -sf http://127.0.0.1:15672/ http://127.0.0.1:15672/console/console.js | grep -c Waybill
    kill $broker
    wait $broker
"""

# What the package changes is thrown away with this mount namespace.
THROWAWAY_SYSTEM = """
    mount -t tmpfs none layers
    mount -t tmpfs none /run
    for folder in etc usr var; do
        mkdir -p layers/$folder/{upper,work}
        own=$PWD/layers/$folder
        mount -t overlay none -o lowerdir=/$folder,upperdir=$own/upper,workdir=$own/work /$folder
    done
    # A container's image may tell dpkg to leave the documents out.
    rm -f /etc/dpkg/dpkg.cfg.d/*
"""


def run(wrapper, script, folder, path):
    variables = {name: it for name, it in environment({}).items() if "proxy" not in name.lower()}
    script = f"trap 'jobs -p | xargs -r kill' EXIT\n{script}"
    result = subprocess.run(
        [
            *wrapper,
            "bash",
            "-euxo",
            "pipefail",
            "-c",
            script,
        ],
        cwd=folder,
        env=variables | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder of the program that the manual's command has installed."""
    folder = tmp_path_factory.mktemp("cargo")
    [command] = re.findall(r"^cargo install .*", (ROOT / "docs/install.md").read_text(), re.M)
    variables = os.environ | {"CARGO_INSTALL_ROOT": str(folder), "REPOSITORY": ROOT.as_uri()}
    subprocess.run(["bash", "-c", command], cwd=folder, env=variables, check=True)
    return folder / "bin"


def test_cargo_installs_from_a_git_url(installed, tmp_path):
    script = f"waybill serve & broker=$!\n{USE}"

    printed = run(new_network(), script, tmp_path, f"{installed}:{os.environ['PATH']}")

    assert "\nan order\n" in printed
    assert (tmp_path / "waybill-data/format").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="installing a package needs root")
def test_the_debian_package_installs_serves_and_keeps_its_data_when_purged(installed, tmp_path):
    building = os.environ | {"DEB_BINARY": str(installed / "waybill")}
    package = subprocess.check_output(
        [ROOT / "scripts/build-deb", tmp_path], env=building, text=True
    )
    (tmp_path / "layers").mkdir()
    script = f"""
        {THROWAWAY_SYSTEM}
        dpkg --install {package}
        unit=/lib/systemd/system/waybill.service
        systemd-analyze verify $unit
        stat -c 'settings: %U %G %a' /etc/waybill/waybill.toml
        man -P cat waybill-serve
        bash -c 'source /usr/share/bash-completion/completions/waybill && complete -p waybill'

        cd /
        setpriv --reuid waybill --regid waybill --init-groups $(sed -n s/^ExecStart=//p $unit) &
        broker=$!
        {USE}
        dpkg --purge waybill
        test ! -e /usr/bin/waybill -a ! -e /etc/waybill
        stat -c 'data: %U' /var/lib/waybill/format
    """

    wrapper = ["unshare", "--mount", "--net", *WITH_LOOPBACK]
    printed = run(wrapper, script, tmp_path, "/usr/sbin:/usr/bin")

    expected = [
        "settings: root waybill 640",
        "--data-dir",
        "complete -",
        "\nan order\n",
        "data: waybill",
    ]
    assert [text for text in expected if text not in printed] == []
