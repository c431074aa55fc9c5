"""The processes of `examples/payments`, and a view of its database."""

import contextlib
import sqlite3
import subprocess
import sys

from support import ROOT

EXAMPLE = [sys.executable, ROOT / "examples/payments"]
QUEUE = "postings"


class Bank:
    def __init__(self, folder, url):
        self._books = folder / "bank.db"
        self._url = url
        self._processes = {}

    def open(self, *, accounts, transfers, seed=1):
        flags = [f"--accounts={accounts}", f"--transfers={transfers}", f"--seed={seed}"]
        subprocess.run([*EXAMPLE, "open", self._books, *flags], check=True)

    def start(self, name):
        job = "send" if name == "sender" else "work"
        self._processes[name] = subprocess.Popen([*EXAMPLE, job, self._books, "--url", self._url])

    def kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def close(self):
        for name in list(self._processes):
            self.kill(name)

    def is_sending(self):
        """Also fails if a process has ended that should not have."""
        ended = {name: p.returncode for name, p in self._processes.items() if p.poll() is not None}
        assert ended in ({}, {"sender": 0})
        return "sender" in self._processes and not ended

    def query(self, sql):
        with contextlib.closing(sqlite3.connect(self._books, timeout=60)) as database:
            database.row_factory = sqlite3.Row
            return database.execute(sql).fetchall()

    def rows_in(self, table):
        return self.query(f"SELECT coalesce(max(rowid), 0) FROM {table}")[0][0]

    def steps_done(self):
        """A transfer takes three: it is sent, debited and credited."""
        [(sent,)] = self.query("SELECT last_confirmed FROM outbox_progress")
        return sent + self.rows_in("entries")

    def audit(self):
        result = subprocess.run([*EXAMPLE, "audit", self._books], stdout=subprocess.PIPE, text=True)
        return result.returncode, result.stdout
