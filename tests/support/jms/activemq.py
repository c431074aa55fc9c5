"""A real ActiveMQ Classic on loopback, for the tests that are not run in CI."""

import subprocess

from support.broker import OPENWIRE_PORT, reserve_port_offset
from support.jms.jvm import java_command
from support.waiting import PATIENCE_SECONDS


class ActiveMq:
    """One data directory and port. It starts and ends as a `Broker` does."""

    def __init__(self, folder):
        self.folder = folder
        offset, self.port_lock = reserve_port_offset()
        self.openwire_port = OPENWIRE_PORT + offset
        self.process = None

    def start(self):
        command = java_command("activemq", "activemq.Server", self.folder, self.openwire_port)
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        with self.process.stdout as output:
            assert output.readline() == "ready\n"
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()
        # KahaDB's index may not survive this, and is rebuilt from its journal if it is missing.
        for index in self.folder.glob("*/KahaDB/db.*"):
            index.unlink()

    def close(self):
        if self.process:
            self.kill()
        self.port_lock.close()
