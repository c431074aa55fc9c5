import pytest

from support.cli import Waybill


@pytest.fixture
def new_waybill():
    return Waybill


@pytest.fixture
def waybill(broker):
    return Waybill(broker)
