"""A flag beats a variable, which beats the file."""

import pytest
from pika.spec import Connection

from support.broker import AMQP_PORT, HTTP_PORT, run_waybill
from support.raw import RawClient


@pytest.fixture
def config(tmp_path):
    def write(text):
        path = tmp_path / "waybill.toml"
        path.write_text(text)
        return path

    return write


def tune_of(broker):
    with RawClient(broker.url) as client:
        client.authenticate()
        return client.expect(Connection.Tune)


@pytest.mark.parametrize(
    "sources", [["file"], ["file", "variable"], ["file", "variable", "flag"]], ids="-".join
)
def test_strongest_source_of_a_setting_wins(new_broker, config, tmp_path, sources):
    places = {source: tmp_path / f"from-{source}" for source in sources}
    broker = new_broker()
    flags = ["--port-offset", broker.port_offset]
    flags += ["--config", config(f'data_dir = "{places["file"]}"')]
    if "variable" in sources:
        broker.settings["data_dir"] = places["variable"]
    if "flag" in sources:
        flags += ["--data-dir", places["flag"]]
    broker.start(flags=flags)

    assert [source for source, place in places.items() if place.exists()] == sources[-1:]


def test_settings_from_different_sources_combine(new_broker, config):
    broker = new_broker(max_channels_per_connection=99)
    broker.start(flags=[*broker.flags, "--config", config('heartbeat = "25s"')])

    tune = tune_of(broker)
    assert (tune.channel_max, tune.heartbeat) == (99, 25)


def test_defaults_offer_what_rabbitmq_offers(broker):
    assert tune_of(broker) == Connection.Tune(channel_max=2047, frame_max=131072, heartbeat=60)


def test_port_offset_is_added_to_ports_that_are_set(new_broker):
    broker = new_broker()
    broker.settings = {
        "amqp_port": AMQP_PORT + broker.port_offset - 3,
        "http_port": HTTP_PORT + broker.port_offset - 3,
        "port_offset": 3,
    }
    broker.start(flags=["--data-dir", broker.data_dir])

    assert tune_of(broker).channel_max == 2047


def test_unknown_key_is_an_error_that_suggests_the_nearest(new_broker, config):
    result = run_waybill("serve", *new_broker().flags, "--config", config("max_mesage_bytes = 1"))

    assert result.returncode > 0
    assert "max_mesage_bytes" in result.stderr
    assert "max_message_bytes" in result.stderr


def test_mistyped_variable_is_an_error_that_suggests_the_nearest(new_broker):
    assert "WAYBILL_HEARTBEAT" in new_broker(hartbeat="5s").start_and_fail()


def test_variable_that_kubernetes_makes_for_a_service_only_draws_a_warning(new_broker):
    assert "WAYBILL_SERVICE_HOST" in new_broker(service_host="127.0.0.1").start().stderr


@pytest.mark.parametrize(
    ("setting", "value"),
    [("login_timeout", "soon"), ("max_message_bytes", "plenty"), ("allow_guest", "perhaps")],
)
def test_bad_value_is_an_error_that_names_its_setting(new_broker, setting, value):
    assert setting in new_broker(**{setting: value}).start_and_fail().lower()


def test_missing_file_is_an_error_that_names_it(new_broker, tmp_path):
    result = run_waybill("serve", *new_broker().flags, "--config", tmp_path / "absent.toml")

    assert result.returncode > 0
    assert "absent.toml" in result.stderr
