"""The pub/sub tests of redis-py, run unmodified from its source package."""

from support.broker import LOOPBACK
from support.suites import PythonSuite

SUITE = PythonSuite(
    "redis",
    ["tests/test_pubsub.py"],
    passing_count=126,
    deselected={
        "onlycluster": "needs a Redis cluster",
        "TestCluster": "needs a Redis cluster",
        "after_ssubscribe": "dials port 16379",
        "RedisDown": "dials port 6390",
        "MetricsRecording": "uses only mocks",
    },
)


def test_every_case_passes_but_the_listed_ones(broker, tmp_path):
    url = f"redis://{LOOPBACK}:{broker.redis_port}/0"

    SUITE.check(tmp_path, f"--redis-url={url}", f"--redis-mod-url={url}")
