"""Fixtures: every test gets a broker of its own, unless `--amqp-url` names one."""

import contextlib
import itertools
import os
import resource

import pytest
from pika.exceptions import AMQPError

pytest.register_assert_rewrite("support")
# Otherwise stomp.py asks DNS about this machine's name when it is imported.
os.environ["STOMP_SKIP_HOSTNAME_SCAN"] = "1"

from support.api import Api  # noqa: E402
from support.broker import Broker  # noqa: E402
from support.client import connect, declare_queue  # noqa: E402
from support.features import publish  # noqa: E402
from support.follower import ONLY_FOR_A_SINGLE_NODE, followers_in  # noqa: E402
from support.raw import RawClient  # noqa: E402
from support.waiting import PATIENCE_SECONDS  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--amqp-url", help="test the broker at this URL instead of starting Waybill")
    parser.addoption("--kill-rounds", type=int, default=100, help="rounds of kill -9 under load")
    parser.addoption("--fault-rounds", type=int, help="faults in a cluster (default: one of each)")
    parser.addoption("--fault-seed", type=int, default=1, help="picks those faults")
    parser.addoption("--mqi-crate", action="store_true", help="also run the crate mqi's examples")
    parser.addoption(
        "--refusal-seconds",
        type=float,
        default=PATIENCE_SECONDS,
        help="how long a listener may take to refuse bad input",
    )
    parser.addoption(
        "--through-follower",
        action="store_true",
        help="make each test's broker a node of three that does not lead",
    )


def pytest_configure():
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Each worker begins with its own part of the list. A long test that begins late ends alone."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    long = [item for item in items if item.get_closest_marker("long")]
    rest = (item for item in items if not item.get_closest_marker("long"))
    ordered = []
    for number in range(workers):
        size = (len(items) - len(ordered)) // (workers - number)
        ordered += long[number::workers]
        ordered += itertools.islice(rest, max(0, size - len(long[number::workers])))
    items[:] = [*ordered, *rest]


def pytest_runtest_setup(item):
    starts_waybill = {"new_broker", "shared_broker", "new_cluster"} & set(item.fixturenames)
    needs_waybill = item.get_closest_marker("waybill_only") or starts_waybill
    if needs_waybill and item.config.getoption("amqp_url"):
        pytest.skip("only for a Waybill that the test starts")
    reason = ONLY_FOR_A_SINGLE_NODE.get(item.originalname)
    if reason and item.config.getoption("through_follower"):
        pytest.skip(reason)


@contextlib.contextmanager
def brokers_in(folder):
    """Makes brokers that are not started yet, and in the end fails if one of them has panicked."""
    brokers = []

    def new(**settings):
        brokers.append(Broker(folder / f"broker-{len(brokers)}", **settings))
        return brokers[-1]

    try:
        yield new
    finally:
        for broker in brokers:
            broker.close()
    assert not [broker for broker in brokers if "panicked" in broker.stderr]


@pytest.fixture(scope="session")
def through_follower(pytestconfig):
    return pytestconfig.getoption("through_follower")


@pytest.fixture
def new_broker(tmp_path, through_follower):
    with (followers_in if through_follower else brokers_in)(tmp_path) as new:
        yield new


@pytest.fixture
def broker(new_broker):
    return new_broker().start()


@pytest.fixture
def api(broker):
    return Api(broker)


@pytest.fixture(scope="module")
def shared_settings():
    """A module overrides this to give `shared_broker` some."""
    return {}


@pytest.fixture(scope="module")
def shared_broker(tmp_path_factory, through_follower, shared_settings):
    """For a module of many short tests that cannot disturb each other."""
    folder = tmp_path_factory.mktemp("shared")
    with (followers_in if through_follower else brokers_in)(folder) as new:
        yield new(**shared_settings).start()


@pytest.fixture
def url(request):
    return request.config.getoption("amqp_url") or request.getfixturevalue("broker").url


@pytest.fixture
def connection(url):
    connection = connect(url)
    yield connection
    with contextlib.suppress(AMQPError):
        connection.close()


@pytest.fixture
def channel(connection):
    """In confirm mode, so a message is in its queues when its publish returns."""
    channel = connection.channel()
    channel.confirm_delivery()
    return channel


@pytest.fixture
def queue(channel):
    return declare_queue(channel)


@pytest.fixture(params=[1, 2], ids=["transient", "persistent"])
def post(request, channel):
    """Publishes on `channel`, or `via` another. The test runs once for each delivery mode."""

    def post(key, *bodies, via=channel, **options):
        publish(via, key, *bodies, delivery_mode=request.param, **options)

    return post


@pytest.fixture
def raw(url):
    with RawClient(url) as client:
        yield client.log_in()
