"""What outlasts a connection, or is shared among users, gives nobody more than they may have."""

import pika
import pytest

from access.people import NOTHING, RefusedError, add_user, allow_topics, guest
from support.api import Api
from support.client import channel_error, unique
from support.mqtt.wire import Code, Will
from support.resp import listen

LASTING = {"clean": False, "session_expiry": 3600}


@pytest.fixture
def broker(shared_broker):
    return shared_broker


def test_refused_retained_message_is_not_kept(broker):
    user, topic = add_user(broker), unique("topic")
    allow_topics(user, write="^other$")
    with user.mqtt() as client:
        client.send(client.wire.publish(topic, "forged", retain=True))
        client.expect_closed(Code.NOT_AUTHORIZED)

    with guest(broker).mqtt() as watcher:
        watcher.subscribe(topic)
        assert watcher.is_quiet()


def test_refused_subscription_gets_no_retained_message(broker):
    user, topic = add_user(broker), unique("topic")
    allow_topics(user, read="^other$")
    with guest(broker).mqtt() as publisher, user.mqtt() as client:
        publisher.publish(topic, "secret", retain=True)

        assert client.subscribe("other") == 2
        assert client.subscribe(topic) == Code.UNSPECIFIED
        assert client.is_quiet()


def test_resumed_session_keeps_only_the_subscriptions_that_are_still_allowed(broker):
    user, client_id = add_user(broker), unique("c")
    with user.mqtt(client_id, **LASTING) as client:
        for topic_filter in ["open", "closed", "$share/g/closed"]:
            client.subscribe(topic_filter)
    allow_topics(user, read="^open$")
    with guest(broker).mqtt() as publisher:
        publisher.publish("closed", "secret")
        publisher.publish("open", "news")

        with user.mqtt(client_id, **LASTING) as client:
            assert client.session_present
            assert client.next().text == "news"
            publisher.publish("closed", "later secret")
            assert client.is_quiet()


def test_client_id_of_another_user_cannot_be_taken_over(broker):
    owner, other, client_id = add_user(broker), add_user(broker, configure=""), unique("c")
    with owner.mqtt(client_id, **LASTING) as client:
        for options in [LASTING, {"clean": True}]:
            with pytest.raises(RefusedError, match=str(0x87)), other.mqtt(client_id, **options):
                pass
        client.ping()


def test_session_queue_of_another_user_is_closed_to_one_with_topic_permissions(broker):
    user, client_id = add_user(broker), unique("c")
    allow_topics(user, write="^other$")
    with guest(broker).mqtt(client_id, **LASTING) as client:
        client.subscribe("private")

    with user.amqp() as connection:
        with channel_error(403):
            connection.channel().basic_get(f"amq.mqtt.{client_id}")
        with channel_error(403):
            connection.channel().queue_bind(f"amq.mqtt.{client_id}", "amq.fanout")


def test_first_member_of_a_shared_subscription_cannot_send_to_its_queue(broker):
    user, topic = add_user(broker), unique("commands")
    allow_topics(user, write="^$")
    with user.mqtt() as first, user.amqp() as connection:
        first.subscribe(f"$share/g/{topic}")
        channel = connection.channel()
        channel.confirm_delivery()
        with channel_error(403):
            channel.basic_publish("", f"amq.mqtt-share.g/{topic}", "forged")


def test_session_queue_needs_the_right_to_topics(broker):
    user, client_id = add_user(broker, write=r"^amq\.default$", read=r"^amq\.mqtt"), unique("c")
    with guest(broker).mqtt(client_id, **LASTING) as client:
        client.subscribe("private")

    with user.amqp() as connection:
        with channel_error(403):
            connection.channel().basic_get(f"amq.mqtt.{client_id}")
        channel = connection.channel()
        channel.confirm_delivery()
        with channel_error(403):
            channel.basic_publish("", f"amq.mqtt.{client_id}", "forged")


def test_will_of_a_revoked_client_goes_out_only_if_it_is_still_allowed(broker):
    user, topic = add_user(broker), unique("wills")
    with (
        guest(broker).mqtt() as watcher,
        user.mqtt(will=Will(f"{topic}/closed", "forbidden")) as first,
        user.mqtt(will=Will(f"{topic}/open", "allowed")) as second,
    ):
        watcher.subscribe(f"{topic}/#")
        allow_topics(user, write="open$")

        first.expect_closed(Code.NOT_AUTHORIZED)
        second.expect_closed(Code.NOT_AUTHORIZED)
        assert watcher.next().text == "allowed"
        assert watcher.is_quiet()


def test_topic_pattern_knows_the_user_and_the_client_id_and_takes_no_wildcard_for_them(broker):
    user = add_user(broker)
    allow_topics(user, read=r"^{username}\.{client_id}$")
    with user.mqtt("v1.0") as client:
        assert client.subscribe(f"{user.name}/v1.0") == 2
        assert client.subscribe(f"{user.name}/v1x0") == Code.UNSPECIFIED
    with user.mqtt("#") as client:
        assert client.subscribe(f"{user.name}/#") == Code.UNSPECIFIED


def test_copy_header_needs_the_permission_for_its_keys_too(broker):
    user = add_user(broker)
    allow_topics(user, write="^open$")
    with user.amqp() as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("amq.topic", "open", "m")
        with channel_error(403, "closed"):
            copied = pika.BasicProperties(headers={"BCC": ["closed"]})
            channel.basic_publish("amq.topic", "open", "m", copied)


def test_redis_client_sees_and_kills_only_its_own_and_hears_only_of_allowed_channels(broker):
    user, other = add_user(broker), add_user(broker)
    allow_topics(user, read=r"^open\.")
    with user.redis() as client, other.redis() as neighbour:
        subscriber = listen(neighbour, subscribe=["open/a", "closed/a"])

        assert client.pubsub_channels() == ["open/a"]
        assert client.pubsub_numsub("open/a", "closed/a") == [("open/a", 1), ("closed/a", 0)]
        assert {it["user"] for it in client.client_list()} == {user.name}
        assert client.client_kill_filter(user=other.name) == 0
        subscriber.close()


def test_waiting_for_replies_needs_no_permission(broker):
    user = add_user(broker, **NOTHING)
    with user.amqp() as connection, user.stomp() as client:
        assert connection.channel().basic_consume("amq.rabbitmq.reply-to", print, auto_ack=True)
        client.call("SUBSCRIBE", destination="/temp-queue/replies", id="1")
    with user.jms() as client:
        client.listen(client.session.createTemporaryQueue().toString())


def test_only_an_impersonator_publishes_under_another_name(broker):
    user, forged = add_user(broker), pika.BasicProperties(user_id="somebody")
    with user.amqp() as connection, user.stomp() as client:
        channel = connection.channel()
        channel.confirm_delivery()
        with channel_error(406, "user_id"):
            channel.basic_publish("amq.fanout", "", "m", forged)

        Api(broker).put("users", user.name, tags="impersonator")
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("amq.fanout", "", "m", forged)
        client.call("SEND", destination="/topic/t", **{"user-id": "somebody"})


@pytest.mark.parametrize("allowed", ["^other$", "^(?!command)"])
def test_forbidden_topic_cannot_be_published_by_way_of_another_exchange(broker, allowed):
    user, client_id = add_user(broker), unique("c")
    allow_topics(user, write=allowed)
    copy = pika.BasicProperties(headers={"BCC": [f"amq.mqtt.{client_id}"]})
    with guest(broker).mqtt(client_id) as device, user.amqp() as connection:
        device.subscribe("command")

        with channel_error(403):
            arguments = {"alternate-exchange": "amq.topic"}
            connection.channel().exchange_declare(unique("x"), arguments=arguments)
        with channel_error(403):
            arguments = {"x-dead-letter-exchange": ""}
            connection.channel().queue_declare(unique("q"), arguments=arguments)
        channel = connection.channel()
        channel.confirm_delivery()
        with channel_error(403):
            channel.basic_publish("", "command", "forged", copy)
        assert device.is_quiet()
