"""The rules between crates that docs/architecture.md states."""

import json
import re
import subprocess
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest

from support import ROOT

PROTOCOLS = sorted(it.parent.name for it in ROOT.glob("crates/protocols/*/Cargo.toml"))
WITHOUT_IO = ["model", "engine", "host", *PROTOCOLS]

RUNTIMES_AND_SOCKETS = {
    *("tokio", "async-std", "async-io", "async-executor", "smol", "futures-executor", "rayon"),
    *("mio", "polling", "socket2", "nix", "rustix", "io-uring"),
    *("hyper", "ureq", "reqwest", "tungstenite", "rustls", "native-tls"),
}
_SYSTEM_MODULES = "fs|os|env|process|thread"
# Addresses, durations, and `Read` and `Write` over memory are plain values, and so are allowed.
REACHES_OUTSIDE = {
    "the system": rf"\bstd::({_SYSTEM_MODULES})\b|\bstd::\{{[^;]*\b({_SYSTEM_MODULES})\b",
    "a socket": r"\b(TcpStream|TcpListener|UdpSocket|ToSocketAddrs)\b",
    "the terminal": r"\b(stdin|stdout|stderr)\b|\b(e?print(ln)?|dbg)!",
    "a clock": r"\b(Instant|SystemTime)\b|\b(UNIX_EPOCH\s*\.|Utc::|Local::)(elapsed|now)\b",
    "randomness": r"\b(SystemRandom|getrandom)\b|\bfastrand::[a-z]|\bRng::(new|default)\b",
}
TEST_MODULE = re.compile(r"^#\[cfg\(test\)\]\nmod \w+ \{\n.*?^\}$", re.MULTILINE | re.DOTALL)
TEXT_OR_COMMENT = re.compile(
    r"""//[^\n]*|\br(#*)".*?"\1|'(\\.|[^\\'])'|"(\\.|[^\\"])*\"""", re.DOTALL
)


class Crate(NamedTuple):
    folder: Path
    # Our crates by the names of their folders, and libraries by their own.
    uses: set
    tests_use: set


@pytest.fixture(scope="module")
def crates():
    command = ["cargo", "metadata", "--no-deps", "--offline", "--format-version=1"]
    packages = json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]

    def dependencies(package, *kinds):
        chosen = (it for it in package["dependencies"] if it["kind"] in kinds)
        return {Path(it["path"]).name if "path" in it else it["name"] for it in chosen}

    folders = (Path(package["manifest_path"]).parent for package in packages)
    return {
        folder.name: Crate(folder, dependencies(it, None, "build"), dependencies(it, "dev"))
        for folder, it in zip(folders, packages, strict=True)
    }


def documented_uses():
    def names_in(cell):
        names = re.findall(r"`([^`]+)`", cell)
        return {each for it in names for each in (PROTOCOLS if it == "protocols/*" else [it])}

    page = (ROOT / "docs/architecture.md").read_text()
    table = page.partition("| crate | its job | uses |\n")[2].partition("\n\n")[0]
    rows = (line.split("|") for line in table.splitlines()[1:])
    return {name: names_in(uses) for _, crate, _, uses, _ in rows for name in names_in(crate)}


def with_all_that_they_need(libraries):
    needs = {}
    for package in tomllib.loads((ROOT / "Cargo.lock").read_text())["package"]:
        names = (it.split()[0] for it in package.get("dependencies", []))
        needs.setdefault(package["name"], set()).update(names)
    found = set(libraries)
    while more := {each for it in found for each in needs[it]} - found:
        found |= more
    return found


def runtimes_and_sockets_of(crates, name):
    """Also by way of other crates of ours, or of a library."""
    ours, libraries = crates[name].uses & crates.keys(), crates[name].uses - crates.keys()
    own = with_all_that_they_need(libraries) & RUNTIMES_AND_SOCKETS
    return own.union(*(runtimes_and_sockets_of(crates, it) for it in ours))


def what_it_reaches(source):
    code = TEXT_OR_COMMENT.sub("", TEST_MODULE.sub("", source))
    return {what for what, pattern in REACHES_OUTSIDE.items() if re.search(pattern, code)}


def what_its_files_reach(crate):
    files = [it.relative_to(crate.folder) for it in crate.folder.glob("src/**/*.rs")]
    assert files
    shipped = [it for it in files if "tests" not in it.with_suffix("").parts]
    found = {str(it): what_it_reaches((crate.folder / it).read_text()) for it in shipped}
    return {file: what for file, what in found.items() if what}


def test_each_crate_uses_exactly_what_the_table_lists(crates):
    documented = documented_uses()
    # The table need not name libraries, but one that it names must be used.
    actual = {
        name: crate.uses & (crates.keys() | documented.get(name, set()))
        for name, crate in crates.items()
    }
    assert actual == documented


def test_no_protocol_uses_another_even_in_its_tests(crates):
    assert PROTOCOLS
    for name in PROTOCOLS:
        assert not (crates[name].uses | crates[name].tests_use) & set(PROTOCOLS), name


@pytest.mark.parametrize("name", WITHOUT_IO)
def test_crate_depends_on_no_runtime_or_socket_library(crates, name):
    assert runtimes_and_sockets_of(crates, name) == set()


@pytest.mark.parametrize("name", WITHOUT_IO)
def test_crate_does_no_io_and_reads_no_clock(crates, name):
    assert what_its_files_reach(crates[name]) == {}


def test_the_server_would_break_both_rules(crates):
    assert {"tokio", "mio"} <= runtimes_and_sockets_of(crates, "server")
    reached = set().union(*what_its_files_reach(crates["server"]).values())
    assert {"the system", "a socket", "a clock"} <= reached


@pytest.mark.parametrize(
    ("source", "reached"),
    [
        ("use std::{fmt, fs};", {"the system"}),
        ('let url = "amqp://a"; let at = Instant::now();', {"a clock"}),
        ("""if c == '"' { eprintln!("a") }""", {"the terminal"}),
        ("let pick = fastrand::u8(..);", {"randomness"}),
        ("#[cfg(test)]\nmod tests {\n    use std::fs;\n}\nuse std::net::UdpSocket;", {"a socket"}),
        ("use std::time::Duration; // No Instant.", set()),
    ],
)
def test_only_shipped_code_is_searched(source, reached):
    assert what_it_reaches(source) == reached
