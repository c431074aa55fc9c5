"""amqp091-go's own integration suite, compiled unmodified from its module."""

import pytest

from support.suites import GoSuite

SUITE = GoSuite(
    "github.com/rabbitmq/amqp091-go",
    "amqp091-go-suite",
    files_that_need_a_broker=["integration_test.go", "connection_test.go"],
)

SKIPPED = {"TestConnection_Close_WhenMemoryAlarmIsActive": "needs rabbitmqctl"}
PASSING_COUNT = 76

# Unless the product is called RabbitMQ, these pass at once and leave their connection open, for
# which the suite's goroutine check then fails the process.
ONLY_FOR_RABBITMQ = {
    "TestIntegrationRecoverNotImplemented",
    "TestRabbitMQQueueNackMultipleRequeue",
    "TestRabbitMQQueueTTLGet",
}


@pytest.mark.timeout(600)
def test_every_case_passes_but_the_listed_ones(url):
    cases = [case for case in SUITE.cases() if case not in SKIPPED]
    assert len(cases) == PASSING_COUNT

    SUITE.check(cases, may_exit_badly=ONLY_FOR_RABBITMQ, AMQP_URL=url)
