"""What the tests share: the broker as a process, and clients for it."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
