"""The blocks that no test in this folder runs.

A key is a page or `page#anchor`, and a phrase. It covers each block there that has the phrase, and
with `EVERY` all of them.
"""

EVERY = ""

RUN_BY_ANOTHER_TEST = {
    ("docs/cluster.md#three-nodes-on-one-machine", EVERY): "tests/cluster/test_walk_through.py",
    ("docs/xmpp.md", "go-sendxmpp"): "tests/clients/test_go_sendxmpp.py",
}

NOT_RUN = {
    ("README.md", "cargo run"): "It builds the project",
    ("README.md", "pip install"): "It downloads pika. tests/program/test_example.py runs the rest",
    ("README.md", "scripts/test"): "It runs these tests",
    ("docs/install.md", EVERY): "They build and install the project, and have a test of their own",
    ("docs/performance.md", EVERY): "They install other brokers, and measure for minutes",
    ("docs/testing.md", EVERY): "They run or show tests",
    ("docs/architecture.md", "─"): "A diagram",
    ("docs/storage.md", "hosts/default/"): "A list of files",
    ("docs/storage.md", "stored.make"): "It builds the project, and adds a fixture to it",
    ("docs/console.md", "npm ci"): "It builds the console, as scripts/lint does",
    ("docs/mqi.md", "build-mqi"): "It builds the library. tests/mqi/test_programs.py runs the rest",
    ("docs/mqi.md", "MQRC_UNKNOWN_OBJECT_NAME"): "A line of the library's log",
    ("docs/from-mosquitto.md", "try_private"): "It needs Mosquitto's server",
    ("examples/cluster/README.md", "docker "): "They need Docker or Kubernetes",
}
