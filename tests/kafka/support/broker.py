"""Control a real broker, and act as its other clients."""

import asyncio
import itertools
import os
import socket
import subprocess

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from comove_streams.kafka.transport.client import ConnectionConfig
from comove_streams.kafka.transport.producer import ProducerRecord, TopicProducer
from tests.support.environment import ROOT
from tests.support.network import find_free_port
from tests.support.polling import wait_until

BROKER_SCRIPT = ROOT / ".ci" / "kafka-broker"
# The tests move little data, so the optimizing compiler and parallel collection only cost CPU.
JAVA_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def _find_free_port_pair():
    """Return a free port for the broker whose successor is free for ZooKeeper."""
    while True:
        try:
            with socket.create_server(("127.0.0.1", (port := find_free_port()) + 1)):
                return port
        except OSError:
            continue


class KafkaBroker:
    def __init__(self, directory):
        self.directory, self.port = directory, _find_free_port_pair()
        self.address = f"127.0.0.1:{self.port}"
        self._topic_ids = itertools.count()

    def run_script(self, action, *arguments):
        command = [BROKER_SCRIPT, action, self.directory, *map(str, arguments or [self.port])]
        environment = os.environ | {"JDK_JAVA_OPTIONS": JAVA_OPTIONS}
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=600, env=environment
        )
        assert result.returncode == 0, result.stderr

    def get_flags(self, topic):
        return ("--kafka", self.address, "--topic", topic)

    def create_topic(self, partition_count=1, name=None, properties=None):
        name = name or f"trades-{next(self._topic_ids)}"
        new_topic = NewTopic(name, partition_count, 1, topic_configs=properties)
        # A deleted topic's name is unavailable until the deletion completes.
        wait_until(
            lambda: (
                not self._run_admin(lambda admin: admin.create_topics([new_topic])).topic_errors[0][
                    1
                ]
            )
        )
        self._wait_for_partitions(name, partition_count)
        return name

    def recreate_topic(self, topic):
        self._run_admin(lambda admin: admin.delete_topics([topic]))
        self.create_topic(name=topic)

    def get_properties(self, topic):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        (response,) = self._run_admin(lambda admin: admin.describe_configs([resource]))
        return {name: value for name, value, *_ in response.resources[0][-1]}

    def list_topics(self):
        return self._run_admin(lambda admin: admin.list_topics())

    def set_partition_count(self, topic, partition_count):
        partitions = {topic: NewPartitions(partition_count)}
        self._run_admin(lambda admin: admin.create_partitions(partitions))
        self._wait_for_partitions(topic, partition_count)

    def delete_records_before(self, topic, offset, partition=0):
        deletions = {TopicPartition(topic, partition): RecordsToDelete(offset)}
        self._run_admin(lambda admin: admin.delete_records(deletions))

    def send_records(self, topic, records, compression=None):
        """Send `records`, each of which is a value or a `ProducerRecord`."""
        records = [
            record if type(record) is ProducerRecord else ProducerRecord(b"", record)
            for record in records
        ]

        async def send_all():
            async with TopicProducer(
                ConnectionConfig(self.address), topic, compression
            ) as producer:
                await producer.send(records)

        asyncio.run(send_all())

    def run_with_producer(self, operation, **options):
        """Await `operation` with aiokafka's own producer."""

        async def run_operation():
            async with AIOKafkaProducer(bootstrap_servers=self.address, **options) as producer:
                await operation(producer)

        asyncio.run(run_operation())

    def read_records(self, topic):
        """Read the whole topic with aiokafka's own consumer."""

        async def read_all():
            async with AIOKafkaConsumer(
                topic, bootstrap_servers=self.address, auto_offset_reset="earliest"
            ) as consumer:
                records = []
                for partition, end in (await consumer.end_offsets(consumer.assignment())).items():
                    while await consumer.position(partition) < end:
                        fetched = await consumer.getmany(partition, timeout_ms=500)
                        records += fetched.get(partition, [])
                return records

        return asyncio.run(read_all())

    def _run_admin(self, operation):
        async def run_operation():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.address)
            await admin.start()
            try:
                return await operation(admin)
            finally:
                await admin.close()

        return asyncio.run(run_operation())

    def _wait_for_partitions(self, topic, partition_count):
        def list_leaders():
            return [
                partition["leader"]
                for description in self._run_admin(lambda admin: admin.describe_topics())
                if description["topic"] == topic
                for partition in description["partitions"]
            ]

        wait_until(lambda: list_leaders() == [0] * partition_count)
