"""Fit a prior for `--prior` to files of bars, one market per file, and print it."""

import argparse
from pathlib import Path

from comove_detectors.evaluation.fitting import fit_prior
from comove_detectors.risk.prior import format_prior
from comove_monitor.reports.backtest.runner import trace_panels
from comove_streams.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, help="write the prior to this file instead")
    arguments = parser.parse_args()
    try:
        text = format_prior(fit_prior(trace_panels(arguments.files)))
        if arguments.out:
            arguments.out.write_text(text, "utf-8")
        else:
            print(text, end="")
    except (InputError, OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
