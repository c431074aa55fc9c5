"""The suites that need the HTTP API, unmodified: amqpstorm's, and amqp091-go's recovery tests."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.isolated import isolated_broker
from support.suites import INSTALLED, GoSuite, PythonSuite

pytestmark = [pytest.mark.waybill_only, pytest.mark.timeout(600)]

# Each of these would otherwise name a public broker.
AMQPSTORM_VARIABLES = {
    "AMQP_HOST": "127.0.0.1",
    "AMQP_URI": "amqp://guest:guest@127.0.0.1:5672/%2F",
    "AMQP_HTTP_URL": "http://127.0.0.1:15672",
    "AMQP_USERNAME": "guest",
    "AMQP_PASSWORD": "guest",
    "AMQP_SSL_HOST": "127.0.0.1",
    "AMQP_SSL_URI": "amqps://guest:guest@127.0.0.1:5671/%2F",
}
DIRECTLY = {"NO_PROXY": "*", "no_proxy": "*"}
FUNCTIONAL = INSTALLED / "python/amqpstorm/amqpstorm/tests/functional"

RECOVERY = GoSuite(
    "github.com/rabbitmq/amqp091-go",
    "amqp091-go-suite",
    files_that_need_a_broker=["recovery_test.go"],
)


def check_amqpstorm(suite, folder):
    with isolated_broker(folder) as broker:
        suite.check(folder, wrapper=broker.beside, **AMQPSTORM_VARIABLES, **DIRECTLY)


def test_amqpstorm_functional_suite(tmp_path):
    files = sorted(map(str, FUNCTIONAL.glob("test_*.py")))
    assert files
    suite = PythonSuite("amqpstorm", files, passing_count=95, deselected={"ssl": "needs TLS"})

    check_amqpstorm(suite, tmp_path)


def test_amqpstorm_management_suite(tmp_path):
    suite = PythonSuite(
        "amqpstorm",
        [str(FUNCTIONAL / "management")],
        passing_count=52,
        deselected={
            "inaccessible": "dials a private address",
            "ssl": "needs TLS",
            "invalid_url": "names no broker",
            "test_api_cluster_name": "expects the name of its author's cluster",
        },
    )

    check_amqpstorm(suite, tmp_path)


def test_amqp091_go_recovery_suite(tmp_path):
    def check(case):
        (tmp_path / case).mkdir()
        with isolated_broker(tmp_path / case) as broker:
            url = AMQPSTORM_VARIABLES["AMQP_URI"]
            RECOVERY.check([case], wrapper=broker.beside, AMQP_URL=url)

    cases = RECOVERY.cases()
    assert len(cases) == 17

    # They mostly wait for their client's next attempt, so each gets a broker and all run at once.
    with ThreadPoolExecutor(len(cases)) as pool:
        list(pool.map(check, cases))
