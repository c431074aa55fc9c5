def pytest_addoption(parser):
    parser.addoption("--soak-minutes", type=float, help="soak a cluster for this long")
