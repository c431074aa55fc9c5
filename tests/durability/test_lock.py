"""One process at a time uses a data directory."""

from support.client import PERSISTENT, drain, send, texts


def test_second_broker_is_refused_and_the_first_goes_on(new_broker, broker, channel, queue):
    send(channel, queue, "before", properties=PERSISTENT)

    complaint = new_broker(data_dir=broker.data_dir).start_and_fail()

    assert str(broker.data_dir) in complaint
    send(channel, queue, "after", properties=PERSISTENT)
    assert texts(drain(channel, queue)) == ["before", "after"]


def test_salvage_is_refused_while_a_broker_runs(broker):
    result = broker.check("--salvage")

    assert result.returncode > 0
    assert str(broker.data_dir) in result.stderr


def test_lock_does_not_outlive_a_killed_broker(new_broker, broker):
    broker.kill()

    assert new_broker(data_dir=broker.data_dir).start().http_status("/health/ready") == 200
