"""The output of `analyze --out`: both matrices and every table as CSV, and the JSON document."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from comove_detectors.analysis.agreement import pearson
from comove_monitor.output.files import open_output, validate_output_paths
from comove_monitor.reports.analysis.json_output import encode_analysis
from comove_monitor.reports.analysis.result import AnalysisResult
from comove_monitor.reports.csv_renderer import write_csv
from comove_monitor.reports.model import Report
from comove_streams.errors import InputError


def create_output_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot create the directory {directory}: {error.strerror}") from None


def write_output_directory(
    directory: Path, result: AnalysisResult, report: Report, input_paths: Sequence[Path]
) -> None:
    """Write all files, or raise `InputError` first if one would overwrite an input."""
    panel, agreement = result.analysis.panel, result.analysis.structure.agreement
    matrices = {
        directory / "sign_counts.csv": agreement.counts.astype(int),
        directory / "pearson.csv": pearson(panel).round(12),
    }
    tables = {
        directory / f"{section.name}.csv": section.table
        for section in report.sections
        if section.table
    }
    json_path = directory / "analysis.json"
    validate_output_paths([*matrices, *tables, json_path], input_paths)
    for path, matrix in matrices.items():
        write_csv(path, ["symbol", *panel.symbols], _iter_matrix_rows(panel.symbols, matrix))
    for path, table in tables.items():
        write_csv(path, table.columns, table.rows)
    with open_output(json_path) as file:
        file.write(encode_analysis(result) + "\n")


def _iter_matrix_rows(symbols: Sequence[str], matrix: NDArray[Any]) -> Iterator[list[Any]]:
    """Convert one row at a time, because a list of the whole matrix needs far more memory."""
    return ([symbol, *row.tolist()] for symbol, row in zip(symbols, matrix, strict=True))
