"""The library as users get it, and what the C compiler makes of its headers."""

import functools
import os
import re
import subprocess
import tempfile
import types
from pathlib import Path

import cffi

from support.broker import ROOT

LIBRARY = os.environ.get("TEST_MQI_LIBRARY", str(ROOT / "target/debug/libwaybill_mqi.so"))
HEADERS = ROOT / "crates/mqi-client/include"


def _preprocessed(*flags):
    command = ["cc", "-E", *flags, HEADERS / "cmqxc.h"]
    return subprocess.check_output(command, text=True)


@functools.cache
def constants():
    """The numbers among the macros, without their `MQ`."""
    pattern = r"^#define MQ(\w+) \(?(-?(?:0x)?[0-9A-F]+)\)?$"
    found = re.findall(pattern, _preprocessed("-dM"), re.MULTILINE)
    return types.SimpleNamespace(**{name: int(value, 0) for name, value in found})


def lay_out(folder):
    environment = {**os.environ, "MQI_LIBRARY": LIBRARY}
    subprocess.run([ROOT / "scripts/build-mqi", folder], env=environment, check=True)
    return folder


def compile_program(home, source, library="mqm"):
    program = home / Path(source).stem
    linking = [f"-L{home}/lib64", f"-Wl,-rpath,{home}/lib64", f"-l{library}", "-pthread"]
    subprocess.run(["cc", "-g", f"-I{home}/include", source, *linking, "-o", program], check=True)
    return program


@functools.cache
def load():
    """Returns cffi's view of the headers, the library, and each structure's `*_DEFAULT`."""
    own, is_own = [], False
    for line in _preprocessed().splitlines():
        if line.startswith("# "):
            is_own = str(HEADERS) in line
        elif is_own:
            own.append(line)
    declarations = "\n".join(own)
    names = re.findall(r"struct tag(\w+)", declarations)
    ffi = cffi.FFI()
    ffi.cdef(declarations + "".join(f"extern {name} default_{name};" for name in names))
    with tempfile.TemporaryDirectory() as folder:
        source = "".join(f"{name} default_{name} = {{{name}_DEFAULT}};" for name in names)
        command = ["cc", "-shared", "-fPIC", "-include", HEADERS / "cmqxc.h", "-xc", "-"]
        subprocess.run([*command, "-o", f"{folder}/defaults.so"], input=source.encode(), check=True)
        return ffi, ffi.dlopen(LIBRARY), ffi.dlopen(f"{folder}/defaults.so")
