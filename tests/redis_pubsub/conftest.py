import pytest

from support.resp import RawRedis, connect


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def client(request, broker):
    with connect(broker, protocol=request.param) as client:
        yield client


@pytest.fixture
def raw(broker):
    with RawRedis(broker.redis_port) as client:
        yield client
