"""The fixtures as files: packing a data directory, and unpacking it."""

import tarfile
from pathlib import Path

FOLDER = Path(__file__).parent
# The default host's, from before any client came. The broker leaves a file of this name alone.
FIRST_CHECKPOINT = "first-checkpoint"


def pack(data_dir, archive):
    def anonymous(entry):
        entry.uid = entry.gid = entry.mtime = 0
        entry.uname = entry.gname = ""
        return entry

    with tarfile.open(archive, "x:xz", format=tarfile.USTAR_FORMAT, preset=9) as tar:
        for entry in sorted(data_dir.iterdir()):
            tar.add(entry, entry.name, filter=anonymous)


def unpack(archive, data_dir):
    with tarfile.open(archive) as tar:
        for entry in tar:
            target = data_dir / entry.name
            (target if entry.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
            if entry.isfile():
                target.write_bytes(tar.extractfile(entry).read())
    return data_dir


def rewind(journal_dir):
    """As if no checkpoint had followed the first, so that a start replays every record."""
    (journal_dir / FIRST_CHECKPOINT).replace(journal_dir / "checkpoint")
    for history in list(journal_dir.glob("*.history")):
        history.rename(history.with_suffix(".log"))
    for file in list(journal_dir.glob("*.pack")):
        file.unlink()
