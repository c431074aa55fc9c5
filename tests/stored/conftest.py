import contextlib

import pytest

from stored.archives import FOLDER, rewind, unpack
from stored.contents import SETTINGS
from support.broker import Broker, run_waybill


@pytest.fixture(scope="module", params=["stopped", "killed", "replayed", "member"])
def way(request):
    """`replayed` is the killed broker's data, without the checkpoints that spare it its logs."""
    return request.param


@pytest.fixture(scope="module")
def broker(request, way, tmp_path_factory):
    """Serves the module's `FIXTURES`. Its tests share it, and keep to queues of their own."""
    name = "killed" if way == "replayed" else way
    folder = tmp_path_factory.mktemp(way) / "broker"
    with contextlib.closing(Broker(folder, **SETTINGS)) as broker:
        unpack(FOLDER / request.module.FIXTURES / f"{name}.tar.xz", broker.data_dir)
        if way == "replayed":
            rewind(broker.journal_dir)
        checked = broker.check()
        assert checked.returncode == 0, checked
        if way == "member":
            recovered = run_waybill("cluster", "recover", "--data-dir", broker.data_dir, "--yes")
            assert recovered.returncode == 0, recovered
        yield broker.start()
        broker.stop()
        checked = broker.check()
        assert checked.returncode == 0, checked
    assert "panicked" not in broker.stderr


@pytest.fixture
def url(broker):
    return broker.url
