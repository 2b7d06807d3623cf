"""The input of the functions that render figures in the worker process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from comove_detectors.arrays import FloatArray

FigureType = Literal["agreement", "pearson", "molecules", "spectrum"]


@dataclass(frozen=True, slots=True)
class WindowReturns:
    """A window's `returns`, blocks by `symbols`, and the supermolecule at its last block."""

    symbols: list[str]
    returns: FloatArray
    supermolecule: list[str] = field(default_factory=list)

    def select_returns(self, symbols: Sequence[str]) -> FloatArray:
        columns = {symbol: column for column, symbol in enumerate(self.symbols)}
        return self.returns.take([columns[symbol] for symbol in symbols], axis=1)


@dataclass(frozen=True, slots=True)
class FigureRequest:
    """A figure of `window`. The other attributes apply only to a heat map.

    Attributes:
        earlier_window: Its matrix is subtracted.
        order_window: Its matrix determines the order of the rows.
        symbols: If not empty, the other symbols are omitted.
    """

    kind: FigureType
    window: WindowReturns
    earlier_window: WindowReturns | None = None
    order_window: WindowReturns | None = None
    symbols: tuple[str, ...] = ()
