"""Every block of TOML, JSON or YAML, with no need for a mark."""

import json
import re
import tomllib

import pytest
import yaml

from manual.exempt import NOT_RUN
from manual.pages import blocks, blocks_in
from transports.certificates import make_authority

EXEMPT = {it for key in NOT_RUN for it in blocks(*key)}


def each_block_in(language):
    chosen = [it for it in blocks_in(language) if it not in EXEMPT]
    return pytest.mark.parametrize("code", [it.code for it in chosen], ids=map(str, chosen))


@each_block_in("toml")
def test_the_broker_serves_with_the_settings(bare_terminal, tmp_path, code):
    code = re.sub(r"/(etc|var/lib)/waybill", str(tmp_path), code)
    settings = tomllib.loads(code)
    identity = make_authority(tmp_path).sign_server()
    for name in re.findall(r"[\w.-]+\.pem", code):
        (tmp_path / name).write_bytes(identity.cert.read_bytes() + identity.key_pem())
    (tmp_path / "waybill.toml").write_text(code)

    bare_terminal.serve("waybill serve --config waybill.toml")

    host = settings.get("bind", "127.0.0.1")
    bare_terminal.await_printed(f"mqtt://{host}:1883")
    listening = bare_terminal.run("ss --listening --tcp --numeric")
    assert (f"{host}:5671 " in listening) == ("tls_cert" in settings)
    assert (f"{host}:5672 " in listening) == (settings.get("amqp_port") != "off")
    if "bridges" in settings:
        queues = re.findall(r"^(\w+) (?:<-|->) ", settings["bridges"], re.MULTILINE)
        assert [it["queue"] for it in bare_terminal.api("bridges")] == queues


@each_block_in("json")
def test_json_is_an_object(code):
    assert json.loads(code).keys()


@each_block_in("yaml")
def test_yaml_is_a_mapping(code):
    assert yaml.safe_load(code).keys()
