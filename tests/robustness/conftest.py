import itertools
import sys

import pytest

from support import MIB
from support.client import PERSISTENT, Consumer, confirming_channel, declare_queue, send


@pytest.fixture
def bystander(broker):
    """A good client. Calling it checks that it is still served, and so does the test's end."""
    numbers = itertools.count()
    with confirming_channel(broker.url) as channel:
        queue = declare_queue(channel)
        consumer = Consumer(channel, queue, auto_ack=True)

        def assert_served():
            text = f"ping {next(numbers)}"
            send(channel, queue, text, properties=PERSISTENT)
            assert consumer.next().text == text

        assert_served()
        yield assert_served
        assert_served()


@pytest.fixture
def growth_mib(broker, record_property):
    """How far the peak of the broker's resident memory is above its level at the start."""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    baseline = broker.memory_bytes("VmRSS")

    def measure():
        growth = (broker.memory_bytes("VmHWM") - baseline) // MIB
        record_property("memory_growth_mib", growth)
        return growth

    return measure
