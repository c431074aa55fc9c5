import pytest

from transports.certificates import make_authority


@pytest.fixture
def authority(tmp_path):
    return make_authority(tmp_path)


@pytest.fixture
def server(authority):
    return authority.sign_server()


@pytest.fixture
def new_tls_broker(new_broker, server):
    return lambda **settings: new_broker(tls_cert=server.cert, tls_key=server.key, **settings)
