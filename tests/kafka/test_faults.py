"""Kill monitors, workers and the broker at random, `COMOVE_TEST_KILLS` times in total."""

import json
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.kafka.support.commands import start_watch, start_worker, watch_to_end, write_config
from tests.kafka.support.reference import BLOCK_COUNT, LIVE_ONLY_NAMES

pytestmark = pytest.mark.xdist_group("kafka")

KILL_COUNT = int(os.environ.get("COMOVE_TEST_KILLS", 5))
SEED = int(os.environ.get("COMOVE_TEST_SEED", 1))
BATCH_COUNT = 20


def test_kills_change_no_block_reading_or_alert(broker, reference, tmp_path):
    rng, topic = random.Random(SEED), broker.create_topic(6)
    blocks_topic = broker.create_topic(name=f"{topic}.blocks")
    config_flags = write_config(tmp_path, kafka='session_timeout = "3s"')
    publish_flags = ("--publish", f"{topic}.out")
    launchers = {
        "direct": partial(start_watch, broker, topic, tmp_path / "direct", *publish_flags),
        "reduced": partial(start_watch, broker, blocks_topic, tmp_path / "reduced"),
        "worker 1": partial(start_worker, broker, topic, *config_flags),
        "worker 2": partial(start_worker, broker, topic, *config_flags),
    }
    kill_targets = [[*launchers, "broker"][index % 5] for index in range(KILL_COUNT)]
    rng.shuffle(kill_targets)
    chunks = split_into_chunks(reference.encode_records(6), KILL_COUNT)
    processes = {name: launch() for name, launch in launchers.items()}

    def send_records_gradually(records):
        for batch in split_into_chunks(records, BATCH_COUNT):
            broker.send_records(topic, batch)
            time.sleep(0.05)

    try:
        with ThreadPoolExecutor(1) as executor:
            for target, chunk in zip(kill_targets, chunks, strict=True):
                if program := processes.get(target):
                    program.wait_until(partial(is_consuming, program))
                send_future = executor.submit(send_records_gradually, chunk)
                # This selects a random time for the kill while trades are being sent.
                time.sleep(rng.uniform(0, 1.2))
                if program:
                    assert program.process.poll() is None, program.stderr
                    program.__exit__(None)
                    processes[target] = launchers[target]()
                else:
                    # On a first start, an unreachable broker is a fatal error.
                    for other in processes.values():
                        other.wait_until(partial(is_consuming, other))
                    broker.run_script("crash")
                    broker.run_script("start")
                send_future.result()
        for monitor in processes["direct"], processes["reduced"]:
            monitor.wait_until(partial(has_all_readings, monitor))
            assert monitor.stop() == 0
        watch_to_end(broker, topic, tmp_path / "direct", *publish_flags)
        watch_to_end(broker, blocks_topic, tmp_path / "reduced")
    finally:
        for name, program in processes.items():
            print(name, program.stderr[-2000:])
            program.__exit__(None)
    print("Killed:", Counter(kill_targets))
    reference.assert_matches(tmp_path / "direct")
    reference.assert_matches(tmp_path / "reduced")
    blocks, readings, alerts = (
        read_published(broker, f"{topic}.out.{name}") for name in ("blocks", "readings", "alerts")
    )
    rows = [
        f"{block['time']},{symbol},{price}"
        for block in blocks
        for symbol, price in block["prices"].items()
    ]
    assert rows == reference.outputs["blocks"][1:]
    assert [reading["time"] for reading in readings] == [block["time"] for block in blocks]
    detector_alerts = [alert for alert in alerts if alert["name"] not in LIVE_ONLY_NAMES]
    assert detector_alerts == reference.outputs["alerts"]


def split_into_chunks(items, count):
    size = len(items)
    return [items[size * index // count : size * (index + 1) // count] for index in range(count)]


def is_consuming(program):
    if "reduce" in program.process.args:
        return "Reducing" in program.stderr
    return program.get_metric("kafka_lag_records") is not None


def has_all_readings(monitor):
    """The last block stays open until `--until-end` closes it."""
    return len(monitor.get_json("/api/readings?limit=999")) == BLOCK_COUNT - 1


def read_published(broker, topic):
    """Return the value of each key, asserting that a repeated key repeats its value."""
    values = {}
    for record in broker.read_records(topic):
        assert values.setdefault(record.key, record.value) == record.value
    return [json.loads(value) for value in values.values()]
