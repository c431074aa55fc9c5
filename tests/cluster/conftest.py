"""Fixtures: every test gets a cluster of its own."""

import contextlib
import itertools

import pytest

from support.cluster import Cluster


@pytest.fixture
def new_cluster(tmp_path):
    """Makes clusters that are not started yet, and in the end fails if a node has panicked."""
    numbers = itertools.count()
    with contextlib.ExitStack() as clusters:

        def new(size=3, **options):
            folder = tmp_path / f"cluster-{next(numbers)}"
            return clusters.enter_context(Cluster(folder, size, **options))

        yield new


@pytest.fixture
def cluster(new_cluster):
    """Three nodes that are ready."""
    return new_cluster().start()
