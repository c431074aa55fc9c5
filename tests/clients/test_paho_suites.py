"""paho's own suites, unmodified: Go for MQTT 3.1.1, and Python for MQTT 5.

They mostly sleep, so each is cut into parts that can run side by side.
"""

import pytest

from support.broker import LOOPBACK
from support.slow_link import slow_link
from support.suites import GoSuite, PythonSuite

GO_SUITE = GoSuite(
    "github.com/eclipse/paho.mqtt.golang",
    "paho-go-suite",
    files_that_need_a_broker=["fvt_client_test.go"],
)
GO_SKIPPED = {
    "Test_MultipleURLs": "dials port 10000",
    "Test_ConnectRetry": "looks up an invalid host name",
    "Test_ConnectRetryPublish": "looks up an invalid host name",
    "Test_ResumeSubs": "looks up an invalid host name",
}
# They publish at QoS 2 and disconnect, and fail if the exchange has been completed in between.
GO_RACING = ["Test_cleanUpMids", "Test_cleanUpMids_2"]
GO_PASSING_COUNT = 31
GO_PARTS = 3

PYTHON_DESELECTED = {"connect_fail": "dials port 1"}
# Each part's cases, and how many they are.
PYTHON_PARTS = {"expiry": 2, "will or subscri": 8, "not (expiry or will or subscri)": 10}


@pytest.mark.timeout(300)
@pytest.mark.parametrize("part", range(GO_PARTS))
def test_every_go_case_passes_but_the_listed_ones(broker, part):
    cases = [case for case in GO_SUITE.cases() if case not in GO_SKIPPED]
    assert len(cases) == GO_PASSING_COUNT
    direct = [case for case in cases if case not in GO_RACING]

    check_go_cases(direct[part::GO_PARTS], broker.mqtt_port)


def test_the_go_cases_that_race_the_broker_pass_on_a_slow_link(broker):
    with slow_link(broker.mqtt_port, answer_seconds=0.25) as port:
        check_go_cases(GO_RACING, port)


def check_go_cases(cases, port):
    # The suite appends ":1883" to make a URL. After a slash, that is a path, which it ignores.
    GO_SUITE.check(cases, timeout_seconds=45, TEST_FVT_ADDR=f"{LOOPBACK}:{port}/")


@pytest.mark.parametrize(("part", "count"), PYTHON_PARTS.items(), ids=range(len(PYTHON_PARTS)))
@pytest.mark.long
def test_every_python_case_passes_but_the_listed_ones(broker, api, tmp_path, part, count):
    api.put("users", "paho", password="secret")
    api.put("permissions", "/", "paho", configure=".*", write=".*", read=".*")
    allowed = r"^(?!test\.nosubscribe$)"
    api.put("topic-permissions", "/", "paho", exchange="amq.topic", write=".*", read=allowed)
    files = ["tests/test_mqttv5.py::Test"]
    suite = PythonSuite("paho-mqtt", files, count, PYTHON_DESELECTED, part=part)

    suite.check(tmp_path, MQTT_PORT=str(broker.mqtt_port), MQTT_USER="paho", MQTT_PASSWORD="secret")
