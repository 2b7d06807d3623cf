"""Time both rolling matrices against numbagg and csp, which compute only the Pearson matrix.

comove is timed twice: the update alone, and the update with both matrices read after every row.
The peers output a matrix after every row, so the speedup uses the second time.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numbagg
import numpy as np
import pandas as pd

from benchmarks.common import (
    PEERS_DIRECTORY,
    add_peer_option,
    create_parser,
    get_run_count,
    measure_function,
    measure_process,
    print_table_header,
    print_table_row,
)
from benchmarks.simulation import MISSING_SHARES, simulate_returns
from comove_detectors.arrays import FloatArray
from comove_detectors.market_data.matrices import RollingMatrices

WINDOW_LENGTH = 72
MAX_ERROR = 1e-9
# The symbol count, and the row count after the first window. numbagg stores a matrix per row.
CASES = ((40, 4_000), (100, 2_000), (500, 300), (2_000, 48))
QUICK_CASES = ((10, 20),)

# Processes all rows, and returns the last Pearson matrix.
type MatrixJob = Callable[[], FloatArray]


def create_comove_job(rows: FloatArray, read_every_row: bool) -> MatrixJob:
    matrices = RollingMatrices(rows.shape[1], WINDOW_LENGTH)

    def push_rows() -> FloatArray:
        for row in rows:
            matrices.push(row)
            if read_every_row:
                matrices.get_upper_pearson()
                matrices.get_upper_agreement()
        return matrices.get_upper_pearson()

    return push_rows


def create_numbagg_job(rows: FloatArray) -> MatrixJob:
    # Reusing the output array avoids page faults, which would double numbagg's time.
    output = np.empty((len(rows), rows.shape[1], rows.shape[1]))
    return lambda: numbagg.move_corrmatrix(rows, window=WINDOW_LENGTH, min_count=2, out=output)[-1]


def check_matrix(program_name: str, matrix: FloatArray, rows: FloatArray) -> None:
    """Exit unless the upper triangle of `matrix` is the correlation of the last window."""
    expected = pd.DataFrame(rows[-WINDOW_LENGTH:]).corr().to_numpy()
    error = np.abs(np.triu(matrix - expected, 1)).max()
    if not error < MAX_ERROR:
        sys.exit(f"{program_name}'s matrix differs from pandas' by {error}, above {MAX_ERROR}")


def measure_job(program_name: str, job: MatrixJob, rows: FloatArray, run_count: int) -> float:
    """Check the result of `job`, and return its median seconds."""
    check_matrix(program_name, job(), rows)
    return measure_function(job, run_count)


def measure_csp(peer_python: str, rows: FloatArray, run_count: int) -> float:
    """Return csp's median seconds. The script times itself, which excludes its startup."""
    with TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "rows.npy"), Path(directory, "result.npz")
        np.save(input_path, rows)
        script = PEERS_DIRECTORY / "csp_correlation.py"
        measure_process(peer_python, script, input_path, WINDOW_LENGTH, run_count, output_path)
        with np.load(output_path) as result:
            check_matrix("csp", result["matrix"], rows)
            return median(result["run_seconds"])


def compare_programs(rows: FloatArray, peer_python: str | None, run_count: int) -> list[str]:
    """Return the milliseconds per row of each program, and the speedup over the faster peer."""
    update_seconds = measure_job("comove", create_comove_job(rows, False), rows, run_count)
    read_seconds = measure_job("comove", create_comove_job(rows, True), rows, run_count)
    peer_seconds = [measure_job("numbagg", create_numbagg_job(rows), rows, run_count)]
    if peer_python:
        peer_seconds.append(measure_csp(peer_python, rows, run_count))
    columns = [
        f"{1_000 * seconds / len(rows):.3g}"
        for seconds in (update_seconds, read_seconds, *peer_seconds)
    ]
    if not peer_python:
        columns.append("skipped")
    return [*columns, f"{min(peer_seconds) / read_seconds:.1f}"]


def main() -> None:
    parser = create_parser(__doc__)
    add_peer_option(parser)
    options = parser.parse_args()
    print("Rolling matrices, ms per row")
    print_table_header(
        "Symbols", "Missing", "Update", "Update and read", "numbagg", "csp", "Speedup"
    )
    for symbol_count, row_count in QUICK_CASES if options.quick else CASES:
        for missing_share in MISSING_SHARES:
            rows = simulate_returns(WINDOW_LENGTH + row_count, symbol_count, missing_share)
            columns = compare_programs(rows, options.peer_python, get_run_count(options.quick))
            print_table_row(f"{symbol_count:,}", f"{missing_share:.0%}", *columns)


if __name__ == "__main__":
    main()
