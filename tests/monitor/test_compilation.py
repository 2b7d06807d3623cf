"""The status line that precedes the compilation of kernels."""

from numba import njit

from comove_monitor.output import compilation


def test_only_the_first_compilation_is_reported(monkeypatch):
    messages = []
    monkeypatch.setattr(compilation, "print_status", messages.append)
    increment = njit(lambda value: value + 1)
    increment(1)
    with compilation.report_compilation():
        increment(2)
        assert messages == []
        increment(1.5)
        increment(1j)
    assert messages == [compilation.COMPILATION_MESSAGE]
