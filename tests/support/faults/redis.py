"""A publisher, and a subscriber that is too slow for it, by redis-py."""

import contextlib

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support.faults.client import (
    CONNECT_SECONDS,
    MESSAGES_EACH_TICK,
    TICK_SECONDS,
    Client,
    Publisher,
    body_of,
)
from support.faults.network import PASSWORD, USER


class RedisClient(Client):
    def use_one_connection(self):
        login = {"username": USER, "password": PASSWORD}
        patience = {"socket_timeout": 2 * CONNECT_SECONDS, "retry": Retry(NoBackoff(), 0)}
        with (
            contextlib.suppress(redis.RedisError),
            redis.Redis(self.node.host, self.node.redis_port, **login, **patience) as connection,
        ):
            self.use(connection)

    def use(self, connection):
        raise NotImplementedError


class RedisPublisher(RedisClient, Publisher):
    """Its channel has the name of its queue, which is bound to that topic."""

    def use(self, connection):
        while not self.should_leave:
            for _ in range(MESSAGES_EACH_TICK):
                attempt = self.record_attempt(self.new_message())
                connection.publish(self.queue, body_of(attempt.message))
                self.record_confirm(attempt)
            self.stopping.wait(TICK_SECONDS)


class SlowRedisSubscriber(RedisClient):
    """It asks for every topic. Redis promises it nothing, so it records nothing."""

    def use(self, connection):
        with connection.pubsub() as subscription:
            subscription.psubscribe("*")
            while not self.should_leave:
                if subscription.get_message(timeout=TICK_SECONDS):
                    self.note_answer()
                self.stopping.wait(TICK_SECONDS)
