"""Whatever the source can store is in some fixture, so that its tests have something to show."""

import collections
import re

import pytest

from stored.archives import FOLDER, unpack
from stored.frames import BODY, CHANGE, Fields, envelope_of, frames_of
from support import ROOT

JOURNAL_FILES = ["*.log", "*.pack", "*.history", "checkpoint", "ballot"]


def source(file):
    return (ROOT / "crates" / file).read_text()


def variants(file, enum):
    """By the numbers under which they are stored."""
    body = re.search(rf"^(?:pub )?enum {enum}\b[^\n]*\{{\n(.*?)^\}}", source(file), re.M | re.S)[1]
    found = re.findall(r"^    ([A-Z]\w*)(?: = (\d+))?", body, re.M)
    return {int(number or position): name for position, (name, number) in enumerate(found)}


def constants(file, pattern):
    return {int(number): name for name, number in re.findall(pattern, source(file))}


RECORD, MESSAGE = "model/src/record.rs", "model/src/message/mod.rs"
NEWTYPE = r"pub const (\w+): Self = Self\((\d+)\);"
DIRECTORY_TABLE = 255
IN_THE_SOURCE = {
    "frame": variants("journal/src/format/frame.rs", "Kind"),
    **{enum: variants(RECORD, enum) for enum in ("Change", "Mark", "Doom", "Timer", "Role")},
    "Removal": variants("model/src/ledger.rs", "Removal"),
    "Reason": variants("model/src/history.rs", "Reason"),
    "PartitionChange": variants("model/src/stream/partition.rs", "PartitionChange"),
    "format": constants(MESSAGE, NEWTYPE),
    "flag": constants(MESSAGE, r"const FLAG_(\w+): u8 = (\d+);"),
    "option": constants(MESSAGE, r"const OPTION_(\w+): u8 = (\d+);"),
    "table": constants("model/src/service/mod.rs", NEWTYPE) | {DIRECTORY_TABLE: "DIRECTORY"},
    "key of MQTT": variants("protocols/mqtt/src/service/stored.rs", "Key"),
    "key of OPENWIRE": variants("protocols/openwire/src/service/stored.rs", "Key"),
    "key of AMQP_1_0": variants("protocols/amqp10/src/service/stored.rs", "Key"),
    "key of KAFKA": variants("protocols/kafka/src/service/stored.rs", "Key"),
    "key of XMPP": variants("protocols/xmpp/src/service/stored.rs", "Key"),
    "key of DIRECTORY": variants("server/src/directory/stored.rs", "Key"),
    "value of DIRECTORY": variants("server/src/directory/stored.rs", "Value"),
}
IN_NO_FIXTURE = {
    "Role": {"Ordinary": "a queue begins as one, and none becomes one"},
    "Removal": {
        "Damaged": "a salvage counts it in a ledger, and writes no record of it",
        "Lost": "a start counts it in a ledger, and writes no record of it",
    },
    "option": {"PLACE": "only a delivery has it"},
    "table": {"REDIS": "its service stores nothing"},
}


class Census:
    """The names of all that it has been shown, by what they are."""

    def __init__(self):
        self.seen = collections.defaultdict(set)

    def note(self, what, number):
        assert number in IN_THE_SOURCE[what], f"the source has lost {what} {number}"
        self.seen[what].add(name := IN_THE_SOURCE[what][number])
        return name

    def add_frame(self, kind, payload):
        self.note("frame", kind)
        if kind == CHANGE:
            self._add_change(Fields(payload))
        elif kind == BODY and (envelope := envelope_of(payload)):
            message_format, flags, tags = envelope
            self.note("format", message_format)
            for flag in (1 << bit for bit in range(8) if flags >> bit & 1):
                self.note("flag", flag)
            for tag in tags:
                self.note("option", tag)

    def _add_change(self, fields):
        def variant_of(enum, *, after=0):
            for _ in range(after):
                fields.varint()
            return self.note(enum, fields.varint())

        match variant_of("Change"):
            case "Removed":
                variant_of("Removal", after=1)
            case "Marked":
                if variant_of("Mark", after=1) == "Doomed" and variant_of("Doom") == "Dead":
                    variant_of("Reason")
            case "Timed":
                variant_of("Timer", after=1)
            case "Became":
                variant_of("Role", after=1)
            case "Indexed":
                if variant_of("PartitionChange", after=2) in ("Replaced", "Trimmed"):
                    self.note("Removal", fields.read()[-1])
            case "Entries":
                self._add_entries(fields)

    def _add_entries(self, fields):
        table = fields.byte()
        for _ in range(fields.varint()):
            key = fields.sized()
            if fields.byte():
                value, name = fields.sized(), self.note("table", table)
                for what, encoded in {f"key of {name}": key, f"value of {name}": value}.items():
                    if what in IN_THE_SOURCE:
                        self.note(what, encoded[0])


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for archive in FOLDER.glob("*/*.tar.xz"):
        unpack(archive, folder / f"{archive.parent.name}-{archive.name}")
    return folder


def test_every_kind_and_variant_in_the_source_is_in_a_fixture(unpacked):
    census = Census()
    for file in (file for pattern in JOURNAL_FILES for file in unpacked.rglob(pattern)):
        for frame in frames_of(file):
            census.add_frame(*frame)

    assert all(IN_THE_SOURCE.values())
    missing = {what: set(it.values()) - census.seen[what] for what, it in IN_THE_SOURCE.items()}
    excused = {what: set(reasons) for what, reasons in IN_NO_FIXTURE.items()}
    missing = {what: names for what, names in missing.items() if names}
    assert missing == excused, f"no fixture has {missing}; docs/storage.md says how to add one"


def test_every_kind_of_file_is_in_a_fixture(unpacked):
    patterns = [
        *("format", "lock", "audit/*", "directory/*.log", "directory/checkpoint"),
        *(f"hosts/default/{it}" for it in [*JOURNAL_FILES, "reserve", "*.tmp"]),
        "hosts/branch-*/*.log",
    ]
    assert [it for it in patterns if not list(unpacked.glob(f"*/{it}"))] == []
