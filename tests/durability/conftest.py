import pytest

from support.client import connect


@pytest.fixture(params=["stop", "kill"])
def restart(request, broker, connection):
    """Ends the broker by SIGTERM or by `kill -9`, starts it, and returns a new channel."""

    def restart():
        nonlocal connection
        if request.param == "stop":
            broker.stop(connection)
        else:
            broker.kill()
        connection = connect(broker.start().url)
        channel = connection.channel()
        channel.confirm_delivery()
        return channel

    return restart
