"""`examples/outbox` ships each order once."""

import subprocess
import sys

from support import ROOT
from support.waiting import wait_until


def test_the_shop_balances_though_its_warehouse_and_the_broker_are_killed(database, broker):
    def shop(*arguments):
        places = ["--database", database.url, "--broker", broker.url]
        return [sys.executable, ROOT / "examples/outbox/shop.py", *arguments, *places]

    def ship_until(count):
        warehouse = subprocess.Popen(shop("ship"))
        try:
            wait_until(lambda: database.count("applied") >= count, f"{count} are shipped")
            # What it has applied and the broker has not stored as acknowledged will come again.
            broker.kill()
        finally:
            warehouse.kill()
            warehouse.wait()

    subprocess.run(shop("setup"), check=True)
    subprocess.run(shop("sell", "--orders", "1500"), check=True)
    assert "differ" in subprocess.run(shop("audit"), capture_output=True, text=True).stderr

    ship_until(100)
    broker.start()
    ship_until(1500)

    assert subprocess.check_output(shop("audit")) == b"Every order has been shipped once.\n"
