"""Running the Java programs of tests/clients/jms, and a real ActiveMQ to compare with."""
