import pytest


def pytest_addoption(parser):
    parser.addoption("--installs", action="store_true", help="build and install the broker")


@pytest.fixture(scope="session", autouse=True)
def only_if_asked(pytestconfig):
    if not pytestconfig.getoption("installs", False):
        pytest.skip("it builds a release; scripts/test-install runs it")
