"""Takes the place of `tests/docker_client.py` in aio-pika's suite, which would start RabbitMQ.

The "container" is the broker that the variables name.
"""

import os
from dataclasses import dataclass


class DockerNotAvailableError(Exception):
    pass


class DockerHostInfo:
    pass


@dataclass
class ContainerInfo:
    id: str
    host: str
    ports: dict[str, int]


def check_docker_available():
    return DockerHostInfo()


class DockerClient:
    def __init__(self, _host_info):
        pass

    def run(self, _image, _ports, environment=None):
        ports = {"5672/tcp": int(os.environ["RABBITMQ_5672_TCP"])}
        return ContainerInfo("broker", os.environ["RABBITMQ_HOST"], ports)

    def kill(self, _container_id):
        pass

    def remove(self, _container_id):
        pass
