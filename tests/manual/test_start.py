"""What a newcomer types first: the README, the first steps and the concepts."""

import re

import pytest

runs = pytest.mark.runs
ORDERS = ["from AMQP", "from MQTT", "from STOMP"]


def without_times_and_ports(trace):
    return re.sub(r"\S+T\S+Z|:\d+\)", "", trace)


@runs("README.md", "redis-cli subscribe")
def test_mqtt_reaches_a_redis_subscriber(terminal, sample):
    subscribe, publish = sample.splitlines()

    terminal.run(subscribe)
    terminal.await_printed("subscribe\nsensors/hall\n")
    terminal.run(publish)

    terminal.await_printed("message\nsensors/hall\n21.5\n")


@runs("README.md", "waybill trace")
def test_a_message_is_sent_traced_and_judged(terminal, sample):
    printed = terminal.run(re.sub(r"^cargo .*\n", "", sample, flags=re.MULTILINE))

    assert "Routed to queue 'orders'." in printed
    assert "orders: at least once." in printed


@runs("docs/start.md", "waybill serve", "send greetings", "import pika", "from STOMP", "redis-cli")
@runs("docs/start.md", "kill -9", "orders --all", "waybill trace", "Consumed from")
def test_messages_of_three_protocols_outlive_a_crash(bare_terminal, samples):
    serve, greet, by_amqp, by_others, by_topic, crash, receive, trace, shown = samples
    terminal = bare_terminal

    terminal.serve(serve)
    assert terminal.run(greet).endswith("\nhello\n")
    terminal.python(by_amqp)
    assert re.findall(r"from \w+$", terminal.run(by_others), re.MULTILINE) == ORDERS
    assert terminal.run(by_topic) == "1\n21.5\n"

    terminal.run(crash)
    terminal.await_stopped()
    terminal.serve(serve)

    assert terminal.run(receive).splitlines() == ORDERS
    assert without_times_and_ports(terminal.run(trace)) == without_times_and_ports(shown)


@runs("docs/start.md", "users add", "--bind")
def test_only_a_real_user_gets_in_from_another_machine(terminal, samples):
    add_user, serve_everywhere = samples
    send = "waybill send orders hello --url http://{}@10.0.0.1:15672"
    refusal = terminal.run(f"! {serve_everywhere.strip()} --data-dir new 2>&1")
    assert "needs a real user" in refusal

    terminal.run(add_user, typed="secret\n")
    terminal.stop()
    terminal.serve(serve_everywhere)

    terminal.add_address("10.0.0.1")
    assert "Sent 1 message" in terminal.run(send.format("ann:secret"))
    assert terminal.run(send.format("guest:guest") + " || echo $?") == "4\n"


@runs("docs/concepts.md", "--dedup-id")
def test_a_payment_that_is_sent_twice_is_received_once(terminal, sample):
    assert terminal.run(sample).splitlines().count("pay 42") == 1
