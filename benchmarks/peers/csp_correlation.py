"""Time csp's rolling correlation matrix for `benchmarks.matrices`.

Arguments: a .npy file of returns, the window length, the run count and an output .npz file.
The output contains the last matrix and the seconds of each run.
"""

import sys
import timeit
import warnings
from datetime import UTC, datetime, timedelta

import csp
import csp.stats
import numpy as np

# csp expects naive datetimes in UTC.
START_TIME = datetime(2020, 1, 1, tzinfo=UTC).replace(tzinfo=None)


def main() -> None:
    input_path, window_length, run_count, output_path = sys.argv[1:]
    warnings.filterwarnings("ignore", "Not memoizing")
    rows = np.load(input_path)
    ticks = [(START_TIME + timedelta(hours=index), row) for index, row in enumerate(rows)]

    def build_graph() -> None:
        returns = csp.curve(csp.typing.Numpy1DArray[float], ticks)
        matrices = csp.stats.corr_matrix(returns, int(window_length), 1)
        csp.add_graph_output("last", matrices, tick_count=1)

    def run_graph() -> np.ndarray:
        return csp.run(build_graph, starttime=START_TIME, endtime=ticks[-1][0])["last"][-1][1]

    matrix = run_graph()
    run_seconds = timeit.repeat(run_graph, number=1, repeat=int(run_count))
    np.savez(output_path, matrix=matrix, run_seconds=run_seconds)


if __name__ == "__main__":
    main()
