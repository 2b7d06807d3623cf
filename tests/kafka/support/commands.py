"""Run `watch` and `reduce` as subprocesses."""

import re

from tests.support.processes import ComoveProcess
from tests.support.released import run_comove_or_fail

MARKET_FLAGS = ("--market", "m")


def watch_to_end(broker, topic, state_directory, *flags):
    service_flags = ("--until-end", "--state", state_directory, "--listen", "127.0.0.1:0")
    return run_comove_or_fail(
        "watch", *broker.get_flags(topic), *service_flags, *MARKET_FLAGS, *flags
    )


def start_watch(broker, topic, state_directory, *flags):
    state_flags = ("--state", state_directory, *MARKET_FLAGS)
    return ComoveProcess("watch", *broker.get_flags(topic), *state_flags, *flags)


def start_worker(broker, topic, *flags):
    return ComoveProcess("reduce", *broker.get_flags(topic), *flags, serves=False)


def write_config(directory, market="", kafka=""):
    """Write a configuration with these TOML lines, and return the flags that select it."""
    path = directory / "comove.toml"
    path.write_text(f"[[markets]]\n{market}\n[markets.kafka]\n{kafka}")
    return "--config", path


def get_assignment(worker):
    """Return the partitions that `worker` last logged as assigned."""
    matches = re.findall(r"Reducing partitions \[(.*)\]", worker.stderr)
    return set(map(int, re.findall(r"\d+", matches[-1]))) if matches else set()


def is_rebalanced(workers, partition_count):
    """Return whether every worker has a partition, and every partition exactly one worker."""
    assignments = list(map(get_assignment, workers))
    assigned = sorted(partition for assignment in assignments for partition in assignment)
    return all(assignments) and assigned == list(range(partition_count))
