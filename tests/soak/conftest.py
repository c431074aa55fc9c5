def pytest_addoption(parser):
    parser.addoption("--soak-minutes", type=float, help="soak a cluster for this long")
    parser.addoption(
        "--one-term", action="store_true", help="spare the leader, and soak it with larger bursts"
    )
