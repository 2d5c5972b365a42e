"""Kafka in Docker, through testcontainers."""

from contextlib import closing, contextmanager

IMAGE = "confluentinc/cp-kafka:7.6.0"


def docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=2)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def run():
    from testcontainers.community.kafka import KafkaContainer

    container = (
        KafkaContainer(IMAGE)
        .with_kraft()
        .with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        .with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        .with_env("KAFKA_AUTO_CREATE_TOPICS_ENABLE", "false")
    )
    with container:
        yield container.get_bootstrap_server()
