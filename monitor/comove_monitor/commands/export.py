"""`comove export`: write stored readings, blocks and alerts to files."""

from pathlib import Path

from comove_monitor.commands import options
from comove_monitor.commands.options import Flags, add_flags, define_flag
lazy from comove_detectors.portfolio.fields import find_field_names
lazy from comove_monitor.config.factories import get_state_directory
lazy from comove_monitor.config.loading import get_single_market, load_config
lazy from comove_monitor.output.files import STANDARD_OUTPUT, validate_output_paths
lazy from comove_monitor.output.openmetrics import write_openmetrics
lazy from comove_monitor.output.rejected_moves import export_rejected_moves
lazy from comove_monitor.output.writers import ResultWriter, find_plugin_fields
lazy from comove_monitor.sources.state import open_market_store
lazy from comove_monitor.store.schema import IDENTITY_KEY

OPENMETRICS = {
    "openmetrics": define_flag(
        Path, "Write the history for promtool to load into Prometheus.", "FILE"
    )
}


@add_flags(options.STATE, options.OUTPUTS, OPENMETRICS, options.CONFIG)
def run_export(flags: Flags) -> None:
    """Write the contents of a state directory. By default, print the readings."""
    config = load_config(flags)
    readings_path, blocks_path, alerts_path = flags["readings"], flags["blocks"], flags["alerts"]
    openmetrics_path, rejected_path = flags["openmetrics"], flags["rejected"]
    if not (readings_path or blocks_path or alerts_path or openmetrics_path or rejected_path):
        readings_path = STANDARD_OUTPUT
    with open_market_store(get_state_directory(config), get_single_market(config)) as store:
        output_paths = (readings_path, blocks_path, alerts_path, openmetrics_path, rejected_path)
        validate_output_paths(output_paths, [store.database.path])
        readings = store.iter_readings() if readings_path else ()
        extra_fields = find_plugin_fields(store.get_last_readings(1))
        extra_fields += find_field_names(reading for _, reading in readings)
        with ResultWriter(readings_path, blocks_path, alerts_path, extra_fields) as writer:
            for end, reading in store.iter_readings() if readings_path else ():
                writer.write_reading(end, reading)
            for block in store.iter_blocks() if blocks_path else ():
                writer.write_block(block)
            writer.write_alerts(store.get_alerts())
            if openmetrics_path:
                write_openmetrics(store, openmetrics_path)
            if rejected_path:
                block_length = store.get_metadata(IDENTITY_KEY)["block"]
                export_rejected_moves(rejected_path, store.iter_blocks(), block_length)
