"""A Kafka Streams word count with `exactly_once_v2` counts each word once, whatever is killed."""

import shutil

import pytest

from support.cluster import Cluster
from support.kafka_java import CURRENT, OLD
from support.kafka_wire import Wire
from support.waiting import wait_until
from support.word_count import CHANGELOG, PARTITIONS, WordCount

pytestmark = [pytest.mark.timeout(900), pytest.mark.long]

KILLS = 10


def count_through_restarts(broker, folder, build, kills):
    with WordCount([broker], folder, build) as application:
        for _ in range(kills):
            application.work()
            broker.kill()
            broker.start()
        application.work()
        application.finish()
    return application


def test_counts_are_right_after_two_broker_kills(broker, tmp_path):
    application = count_through_restarts(broker, tmp_path, CURRENT, 2)

    assert application.counted == application.sent


@pytest.mark.usefixtures("all_kafka")
@pytest.mark.parametrize("build", [CURRENT, OLD])
def test_counts_are_right_after_many_broker_kills(broker, tmp_path, build):
    application = count_through_restarts(broker, tmp_path, build, KILLS)

    assert application.counted == application.sent


@pytest.mark.usefixtures("all_kafka")
@pytest.mark.parametrize("build", [CURRENT, OLD])
def test_counts_are_right_after_leader_kills(tmp_path, build):
    with (
        Cluster(tmp_path / "cluster") as cluster,
        WordCount(cluster.start().nodes, tmp_path, build) as application,
    ):
        application.work()
        for _ in range(KILLS):
            cluster.leader().kill()
            # Two nodes must do, so the third comes back only afterwards.
            application.work()
            cluster.start()
            application.work()
        application.finish()

    assert application.counted == application.sent


@pytest.mark.usefixtures("all_kafka")
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_lost_state_is_restored_from_the_compacted_changelog(broker, tmp_path, ending):
    def changelog_has_shrunk():
        application.work()
        with Wire(broker) as wire:
            kept = sum(len(wire.records(CHANGELOG, partition=it)) for it in range(PARTITIONS))
        return kept < application.counted.total() / 2

    with WordCount([broker], tmp_path, CURRENT) as application:
        wait_until(changelog_has_shrunk, "the changelog is compacted", seconds=300)
        for _ in range(2):
            getattr(application, ending)()
            shutil.rmtree(application.state_dir)
            broker.kill()
            broker.start()
            application.start()
            application.work()
        application.finish()

    assert application.counted == application.sent
