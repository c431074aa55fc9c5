"""What an operator comes to the console to do."""

import re

import pika
import pytest
from pika.exceptions import ConnectionClosedByBroker, ProbableAuthenticationError
from playwright.sync_api import expect

from support.bridge.xa import as_listed, leave_in_doubt
from support.client import Consumer, connect, drain, get, queue_exists, texts, waiting_count
from support.features import dead_letters_to, declare_with
from support.traces import await_first_log_gone, churn, files
from support.waiting import wait_until


def pay(channel, queue, message_id, body="{}", **headers):
    properties = pika.BasicProperties(delivery_mode=2, message_id=message_id, headers=headers)
    channel.basic_publish("", queue, body, properties)


def reject_all(channel, queue, *, requeue=False):
    while message := get(channel, queue):
        channel.basic_reject(message.tag, requeue=requeue)


def test_a_poison_message_is_found_traced_and_replayed(console, channel):
    declare_with(channel, "payments.dead")
    declare_with(channel, "payments", delivery_limit=2, **dead_letters_to("payments.dead"))
    pay(channel, "payments", "pay-7", '{"account":12345678901234567890,"amount":10.50}')
    reject_all(channel, "payments", requeue=True)

    console.card("1 active alert").get_by_role("link", name="payments.dead").click()
    expect(console.rows("Groups")).to_have_text(re.compile("Delivery limit.*payments"))
    console.press("pay-7")
    body = console.dialog.get_by_role("region", name="Body")
    expect(body).to_have_text('{ "account": 12345678901234567890, "amount": 10.50 }')

    console.follow("Trace", console.dialog)
    steps = console.main.get_by_role("list", name="Timeline").locator("strong")
    expect(steps).to_contain_text(["Published", *["Delivered"] * 3, "Dead-lettered"])

    console.page.go_back()
    console.main.get_by_label("Select pay-7").check()
    console.press("Replay 1 selected")
    console.submit("Replay")
    expect(console.toast).to_have_text("Replayed 1 message.")
    expect(console.main).to_contain_text("No message is waiting")

    message = get(channel, "payments")
    assert message.properties.message_id == "pay-7"
    channel.basic_ack(message.tag)
    assert waiting_count(channel, "payments") == 0
    console.visit("trace")
    console.search("pay-7")
    expect(steps).to_contain_text(["Dead-lettered", "Replayed", "Delivered", "Acknowledged"])


def test_a_trace_names_the_history_that_it_could_not_read(console, broker, channel, queue):
    churn(channel, 2)
    await_first_log_gone(broker)
    pay(channel, queue, "pay-7")
    lost = files(broker, "history")[0]
    lost.unlink()

    console.visit("trace", "/", "pay-7")
    expect(console.main.get_by_role("alert")).to_contain_text(lost.name)
    expect(console.main.get_by_role("list", name="Timeline")).to_contain_text("Published")


def test_a_branch_in_doubt_is_committed_and_forgotten(console, broker, channel, queue):
    leave_in_doubt(broker, "pay-7", queue)

    console.visit("transactions")
    expect(console.rows("Prepared branches", as_listed("pay-7"))).to_contain_text("In doubt")
    console.press("Commit")
    console.submit("Commit", Reason="The database has committed")

    expect(console.rows("Prepared branches")).to_contain_text("Committed by guest")
    assert texts(drain(channel, queue)) == ["pay-7"]
    console.press("Forget")
    console.submit("Forget")
    expect(console.main).to_contain_text("No transaction is in doubt")


def test_dead_letters_are_handled_by_group_and_by_selector(console, channel, api):
    declare_with(channel, "dead")
    for origin in ("orders", "refunds"):
        declare_with(channel, origin, **dead_letters_to("dead"))
        for region in ("eu", "us"):
            pay(channel, origin, f"{origin}-{region}", region=region)
        reject_all(channel, origin)
    console.visit("dead-letters")
    console.follow("dead")

    console.press("Set owner")
    console.submit("Save", Owner="Treasury")
    expect(console.main).to_contain_text("4 dead letters, owned by Treasury")

    console.press("Replay", console.rows("Groups", "refunds"))
    console.submit("Replay")
    assert waiting_count(channel, "refunds") == 2

    console.search("region = 'us'")
    console.press("Discard matching")
    console.submit("Discard", Reason="Sent twice by mistake")
    assert [left.properties.message_id for left in drain(channel, "dead")] == ["orders-eu"]

    console.visit("audit")
    expect(console.rows("Audit log", "Sent twice by mistake")).to_contain_text("guest")


def test_a_queue_is_created_filled_browsed_and_emptied(console, connection, channel):
    declare_with(channel, "parked")
    console.visit("queues")
    console.press("New queue")
    console.add_pair("setting", "x-message-ttl", "2h")
    console.submit("Create", Name="jobs")
    expect(console.heading).to_have_text("jobs")
    declare_with(channel, "jobs", message_ttl=7_200_000)

    console.press("Send")
    console.add_pair("header", "size", "42")
    console.submit("Send", Body="large")
    pay(channel, "jobs", "job-2", "small", size=1)
    console.follow("Messages")
    expect(console.rows("Messages")).to_contain_text(["large", "small"])

    console.search("size >")
    expect(console.main.get_by_role("alert")).to_contain_text("invalid selector")
    console.search("size > 10")
    expect(console.rows("Messages")).to_have_count(1)
    console.press("Move matching")
    console.submit("Move", To_the_queue="parked")
    assert texts(drain(channel, "parked")) == ["large"]

    console.press("Purge")
    console.press("Cancel", console.dialog)
    assert waiting_count(channel, "jobs") == 1
    console.press("Purge")
    console.submit("Purge")
    console.follow("Summary")
    expect(console.card("Ledger")).to_contain_text(
        re.compile("Balanced.*Moved1.*Purged1.*Entered2")
    )

    console.press("Delete")
    console.submit("Delete")
    expect(console.heading).to_have_text("Queues")
    assert not queue_exists(connection, "jobs")


def test_a_weak_consumer_is_named_paused_and_disconnected(console, channel):
    declare_with(channel, "orders")
    consumer = Consumer(channel, "orders", auto_ack=True, consumer_tag="worker-3")
    console.visit("guarantees")
    expect(console.rows("Guarantees", "orders")).to_contain_text("At most once")
    console.follow("orders")
    weakest = console.card("Guarantees").get_by_role("listitem").filter(has_text="Weakest link")
    expect(weakest).to_contain_text(re.compile("worker-3.*Remedy"))

    console.press("Pause")
    expect(console.main).to_contain_text("This queue is paused")
    pay(channel, "orders", "order-1")
    assert consumer.is_starved(waiting=1)
    console.press("Resume")
    assert consumer.next().properties.message_id == "order-1"

    console.rows("Consumers", "worker-3").get_by_role("link").click()
    console.press("Close", console.rows("Connections"))
    console.submit("Close connection", Reason="Use acknowledgements")
    with pytest.raises(ConnectionClosedByBroker, match="Use acknowledgements"):
        consumer.next()


def test_a_policy_and_a_binding_show_in_the_routing_diagram(console, channel, api):
    declare_with(channel, "invoices")
    channel.exchange_declare("graveyard", "fanout")
    console.visit("policies")
    console.press("New policy")
    console.add_pair("setting", "dead-letter-exchange", "graveyard")
    console.submit("Save", Name="keep", Pattern="^invoices$")

    console.visit("queues", "/", "invoices", query="tab=setup")
    expect(console.card("Policy")).to_contain_text("graveyard")
    console.press("Bind")
    console.submit("Bind", Exchange="amq.topic", Routing_key="invoice.#")
    console.follow("Diagram")
    expect(console.main.locator("svg .path title")).to_contain_text(
        ["Dead letters from invoices to graveyard", "Binding from amq.topic to invoices"]
    )
    console.follow("exchange graveyard")
    expect(console.heading).to_have_text("graveyard")

    console.visit("queues", "/", "invoices", query="tab=setup")
    console.press("Unbind")
    console.submit("Unbind")
    assert api.get("exchanges", "/", "amq.topic", "bindings", "source") == []
    console.visit("policies")
    console.press("Delete")
    console.submit("Delete")
    assert api.get("policies") == []


def test_a_user_is_given_a_virtual_host_and_loses_it(console, broker, api):
    def url(password):
        return f"amqp://billing:{password}@{broker.host}:{broker.amqp_port}/shop"

    console.visit("virtual-hosts")
    console.press("New virtual host")
    console.submit("Create", Name="shop")
    console.visit("users")
    console.press("New user")
    console.submit("Create", Name="billing", Password="first-secret")
    console.press("Grant access")
    console.dialog.get_by_label("Virtual host").select_option("shop")
    console.submit("Save", Configure="^bills")
    console.press("Limit topics")
    console.dialog.get_by_label("Virtual host").select_option("shop")
    console.submit("Save", Write="^bills")
    expect(console.rows("Topic permissions")).to_contain_text("^bills")

    console.press("Set password")
    console.submit("Save", New_password="second-secret", Once_more="second-secret")
    console.press("Set roles")
    console.dialog.get_by_label("Monitoring").check()
    console.submit("Save")
    assert api.get("users", "billing")["tags"] == ["monitoring"]
    with connect(url("second-secret")) as connection:
        declare_with(connection.channel(), "bills")

    console.visit("queues")
    expect(console.rows("Queues", "bills")).to_contain_text("shop")
    console.main.get_by_label("Virtual host").select_option("/")
    expect(console.main).to_contain_text("No queues yet")

    console.visit("users")
    console.press("New user")
    console.fill(Name="billing", Password="third-secret")
    console.press("Create", console.dialog)
    expect(console.dialog).to_contain_text("There is already a user of that name")
    console.visit("users", "billing")
    console.press("Remove", console.rows("Topic permissions"))
    console.submit("Remove")
    assert api.get("users", "billing", "topic-permissions") == []
    console.press("Delete")
    console.submit("Delete")
    with pytest.raises(ProbableAuthenticationError):
        connect(url("second-secret"))

    console.visit("virtual-hosts")
    console.press("Delete", console.rows("Virtual hosts", "shop"))
    console.submit("Delete", Type_its_name_to_confirm="shop")
    wait_until(lambda: [host["name"] for host in api.get("vhosts")] == ["/"], "the host is gone")
