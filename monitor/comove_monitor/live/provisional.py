"""Compute the reading that the open block would produce, without changing the pipeline."""

import copy

from comove_detectors.base import Reading
from comove_detectors.pipeline import Pipeline
from comove_streams.types import Block


def compute_provisional_reading(pipeline: Pipeline, block: Block) -> Reading:
    """Run a copy of `pipeline` on `block`. The fields of the user's detectors are None.

    A user's detector may have side effects, or hold a lock or a file, which cannot be copied.
    """
    plugin_keys = {plugin.detector_class.key for plugin in pipeline.settings.plugins}
    built_in = copy.copy(pipeline)
    built_in.runners = {
        key: runner for key, runner in pipeline.runners.items() if key not in plugin_keys
    }
    arguments = (block.end, block.symbols, block.prices, block.open_prices)
    return copy.deepcopy(built_in).update(*arguments).reading
