"""Outside the checkout, each way to install gives a broker that serves messages and its console."""

import os
import re
import shlex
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

# What needs only files is passed on. The rest is noted.
SYSTEMCTL = """#!/bin/sh
case "$*" in
    *is-enabled* | *preset* | *enable*) SYSTEMD_OFFLINE=1 exec real-systemctl "$@" ;;
    *) echo "$*" >> /run/asked ;;
esac"""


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


@pytest.fixture(scope="module")
def package(installed, tmp_path_factory):
    assert os.geteuid() == 0, "installing a package needs root"
    building = os.environ | {"DEB_BINARY": str(installed / "waybill")}
    command = [ROOT / "scripts/build-deb", tmp_path_factory.mktemp("debian")]
    return subprocess.check_output(command, env=building, text=True).strip()


def run_in_a_throwaway_system(script, folder):
    (folder / "layers").mkdir()
    wrapper = ["unshare", "--mount", "--net", *WITH_LOOPBACK]
    return run(wrapper, THROWAWAY_SYSTEM + script, folder, "/usr/sbin:/usr/bin")


def test_the_debian_package_installs_serves_and_keeps_its_data_when_purged(package, tmp_path):
    script = f"""
        dpkg --install {package}
        unit=/usr/lib/systemd/system/waybill.service
        systemd-analyze verify $unit
        stat -c 'settings: %U %G %a' /etc/waybill/waybill.toml
        man -P cat waybill-serve
        grep '^tokio [0-9.]* ' /usr/share/doc/waybill/copyright
        bash -c 'source /usr/share/bash-completion/completions/waybill && complete -p waybill'

        cd /
        setpriv --reuid waybill --regid waybill --init-groups $(sed -n s/^ExecStart=//p $unit) &
        broker=$!
        {USE}
        dpkg --purge waybill
        test ! -e /usr/bin/waybill -a ! -e /etc/waybill
        stat -c 'data: %U' /var/lib/waybill/format
    """

    printed = run_in_a_throwaway_system(script, tmp_path)

    expected = [
        "settings: root waybill 640",
        "--data-dir",
        "(MIT)",
        "complete -",
        "\nan order\n",
        "data: waybill",
    ]
    assert [text for text in expected if text not in printed] == []


def test_the_service_follows_the_package_through_its_life(package, tmp_path):
    script = f"""
        mkdir -p /run/systemd/system
        rm -f /usr/sbin/policy-rc.d
        cp /usr/bin/systemctl /usr/bin/real-systemctl
        cat > /usr/bin/systemctl <<< {shlex.quote(SYSTEMCTL)}
        for step in '--install {package}' '--install {package}' '--remove waybill' \\
            '--install {package}' '--purge waybill'
        do
            : > /run/asked
            dpkg $step > /dev/null
            test -L /etc/systemd/system/multi-user.target.wants/waybill.service &&
                echo -n 'enabled '
            echo $(grep -owE 'start|restart|stop' /run/asked).
        done
    """

    printed = run_in_a_throwaway_system(script, tmp_path)

    assert printed.splitlines() == [
        "enabled restart.",
        "enabled restart.",
        "enabled stop.",
        "enabled restart.",
        "stop.",
    ]
