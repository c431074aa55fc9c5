"""kafka-python's integration suites, run unmodified from its source package."""

import contextlib
from dataclasses import replace

import pytest

from support.broker import LOOPBACK
from support.real_kafka import real_kafka
from support.slow_link import slow_link
from support.suites import PythonSuite

pytestmark = [pytest.mark.timeout(900), pytest.mark.long]

SUITE = PythonSuite(
    "kafka-python",
    [f"test/integration/test_{part}_integration.py" for part in ("admin", "consumer", "producer")],
    passing_count=53,
    deselected={
        "test_create_describe_delete_acls": "gets SECURITY_DISABLED, as from Kafka on its defaults"
    },
    skipped={
        "test_list_config_resources": "is for Kafka 4.1 and later",
        "test_kafka_consumer_offsets_for_time_old": "is for Kafka before 0.10.1",
    },
)
IN_A_CLUSTER = replace(
    SUITE,
    passing_count=52,
    deselected=SUITE.deselected | {"test_create_partitions": "assigns partitions to broker 0"},
)
# Its cases count on these, from the Kafka that it would start.
PARTITIONS = 4
KAFKA_SETTINGS = f"num.partitions={PARTITIONS}\ngroup.min.session.timeout.ms=1000"


@pytest.fixture
def broker(new_broker):
    return new_broker(kafka_partitions=PARTITIONS).start()


@contextlib.contextmanager
def reaching(broker, folder):
    """Gives the suite's variables. Only its clients' bootstrap connections take the slow link."""
    # A consumer forgets a subscription that it makes while its first Metadata request is under way.
    # The wait lets it subscribe before it can ask.
    with slow_link(broker.kafka_port, connect_seconds=0.05) as port:
        uri = f"kafka://{LOOPBACK}:{port}"
        # It insists that KAFKA_ROOT exists, and takes nothing from there.
        yield {"KAFKA_URI": uri, "KAFKA_VERSION": "4.0.0", "KAFKA_ROOT": str(folder)}


def test_every_case_passes_but_the_listed_ones(broker, tmp_path, through_follower):
    suite = IN_A_CLUSTER if through_follower else SUITE

    with reaching(broker, tmp_path) as variables:
        suite.check(tmp_path, **variables)


@pytest.mark.usefixtures("all_kafka")
def test_every_case_passes_that_a_real_kafka_passes(broker, tmp_path):
    whole = replace(SUITE, deselected={})
    with (
        real_kafka(tmp_path / "kafka", KAFKA_SETTINGS) as kafka,
        reaching(kafka, tmp_path) as variables,
    ):
        with_kafka = whole.passing(tmp_path, **variables)

    with reaching(broker, tmp_path) as variables:
        with_waybill = whole.passing(tmp_path, **variables)

    print(f"Kafka passes {len(with_kafka)}, and Waybill {len(with_waybill)}")
    assert with_kafka
    assert with_kafka <= with_waybill
