"""Detect a drift in the frequencies of the market states, with river's ADWIN."""

from collections.abc import Iterable, Mapping
from typing import Any

# Importing river.drift costs a second, and most commands do not use it.
lazy from river.drift import ADWIN

from comove_detectors.state import Stateful, state_field

# ADWIN receives each state's count per batch of blocks, which divides its cost by this size.
BATCH_SIZE = 4


class StateDriftTest(Stateful):
    """Run one ADWIN per state on a sequence of states. `delta` is its significance level."""

    state_ids: list[int] = state_field([])
    # The state of each block, from the start of the window of the last fit.
    sequence: list[int] = state_field([])

    def __init__(self, delta: float) -> None:
        self._delta = delta
        self._detectors: dict[int, ADWIN] = {}

    def load_sequence(self, state_ids: list[int], sequence: Iterable[int]) -> int:
        """Restart the test on `sequence`. Return the index of its last drift, or -1."""
        self.state_ids, self.sequence = state_ids, []
        self._detectors = {
            state: ADWIN(self._delta, clock=1, min_window_length=2, grace_period=3)
            for state in state_ids
        }
        indices = (index for index, state in enumerate(sequence) if self.append_state(state))
        return max(indices, default=-1)

    def append_state(self, state: int) -> bool:
        """Record a block's state. Return whether the frequency of any state has drifted."""
        self.sequence.append(state)
        if len(self.sequence) % BATCH_SIZE:
            return False
        batch, has_drifted = self.sequence[-BATCH_SIZE:], False
        for state_id, detector in self._detectors.items():
            detector.update(batch.count(state_id))
            has_drifted |= detector.drift_detected
        return has_drifted

    def find_largest_increase(self, length: int) -> tuple[int, float, float]:
        """Return the state that gained most, and its shares in and before the last `length`."""
        recent, earlier = self.sequence[-length:], self.sequence[:-length]
        candidates = (
            (state, recent.count(state) / len(recent), earlier.count(state) / len(earlier))
            for state in self.state_ids
        )
        return max(candidates, key=lambda candidate: candidate[1] - candidate[2])

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self.load_sequence(self.state_ids, self.sequence)
