"""Read trades from Kafka, and write trades to it.

The records of each partition are reduced to updates, and the updates of all partitions are merged
into blocks. `watch` does both steps in one process; `reduce` workers can run the first.
"""
