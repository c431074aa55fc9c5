"""ActiveMQ's Java client, called from Python. The other end is `bridge` in tests/clients/jms."""
