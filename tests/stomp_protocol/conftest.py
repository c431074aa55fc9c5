import pytest

from support.client import unique
from support.stomp import CONNECTIONS, Client, RawStomp


@pytest.fixture
def broker(shared_broker):
    """Each test keeps to destinations of its own."""
    return shared_broker


@pytest.fixture(params=CONNECTIONS)
def version(request):
    return request.param


@pytest.fixture
def name():
    return unique("test")


@pytest.fixture
def jobs(name):
    return f"/queue/{name}"


@pytest.fixture
def news(name):
    return f"/topic/{name}"


@pytest.fixture
def connect(broker):
    clients = []

    def connect(version="1.2", **headers):
        clients.append(Client(broker, version, **headers))
        return clients[-1]

    yield connect
    for client in clients:
        client.vanish()


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def dial(broker):
    """Opens plain sockets, on which nothing has been sent."""
    sockets = []

    def dial():
        sockets.append(RawStomp(broker))
        return sockets[-1]

    yield dial
    for raw in sockets:
        raw.close()
