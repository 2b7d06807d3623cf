"""The JSON responses. Field names are public, and docstrings appear in the OpenAPI description."""

from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, field

from comove_detectors.clusters import WindowCluster
from comove_detectors.market_data.labeled_matrix import MatrixKind, WindowName
from comove_detectors.portfolio.report import PortfolioReport
from comove_detectors.symbol_statistics import Partner
from comove_monitor.alerts.alert import Alert

Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
ReadingValues = dict[str, float | None]


class BlockResponse(Struct):
    """`time` is the end of the block, or None before the first one.

    `exact` is False if the stored blocks do not start where the live monitor's did.
    """

    market: str
    time: Time | None
    exact: bool


class MatrixResponse(BlockResponse):
    """A symmetric matrix, with one row and one column for each of `symbols`."""

    kind: MatrixKind
    window: WindowName
    symbols: list[str]
    values: list[list[float]]


class ClustersResponse(BlockResponse):
    """Every pair in a cluster has a sign agreement of at least `level`."""

    level: float
    clusters: list[WindowCluster]
    unclustered: list[str]


class AtomEntry(Struct):
    """A few symbols that rise and fall together."""

    number: int
    symbols: tuple[str, ...]


class MoleculeEntry(AtomEntry):
    """A group of atoms. `within` is the number of the molecule that contains it."""

    level: float
    within: int | None


class MoleculesResponse(BlockResponse):
    """The atoms and molecules of the window."""

    atoms: list[AtomEntry]
    molecules: list[MoleculeEntry]


class SymbolEntry(Struct):
    """`return` is a simple return. `volatility` is that of the log return per block."""

    symbol: str
    price: float | None
    simple_return: float | None = field(name="return")
    volatility: float | None
    loading: float | None
    beta: float | None
    cluster: int | None
    excluded: str | None


class SymbolsResponse(BlockResponse):
    """All symbols, by descending absolute return over `blocks` blocks."""

    blocks: int
    symbols: list[SymbolEntry]


class SymbolResponse(SymbolEntry):
    """One symbol, with its most correlated partners, its cluster and the alerts that name it."""

    market: str
    time: Time | None
    exact: bool
    blocks: int
    partners: list[Partner]
    cluster_members: list[str]
    alerts: list[Alert]


class PricesResponse(Struct):
    """Stored prices, null for a block without a trade. `times` are block ends in milliseconds."""

    market: str
    symbol: str
    times: list[int]
    prices: list[float | None]


class PortfolioResponse(BlockResponse):
    """All holdings together, then each named portfolio."""

    portfolios: list[PortfolioReport]


class FigureContent(NamedTuple):
    figure: dict[str, Any] | None
    caption: str
    rows: list[list[str]] | None = None


class FigureResponse(BlockResponse):
    """A Plotly figure, or null with the reason in `caption`. `rows` are a heat map's symbols."""

    figure: dict[str, Any] | None
    caption: str
    rows: list[list[str]] | None


class SupermoleculeChange(Struct):
    size: int
    earlier_size: int
    joined: list[str]
    left: list[str]


class UniverseChange(Struct):
    added: list[str]
    removed: list[str]


class ValueChange(Struct):
    value: float | None
    earlier: float | None


class PairChange(Struct):
    symbols: tuple[str, str]
    pearson: float
    earlier: float


class PairChanges(Struct):
    strengthened: list[PairChange]
    weakened: list[PairChange]


class ChangesResponse(BlockResponse):
    """The differences between the block at `time` and the block at `since`."""

    since: Time
    supermolecule: SupermoleculeChange
    universe: UniverseChange
    readings: dict[str, ValueChange]
    pairs: PairChanges


class ReadingResponse(Struct):
    """One block's reading, the ends of the adjacent blocks, and the alerts active at its end."""

    market: str
    time: Time
    previous: Time | None
    next: Time | None
    reading: ReadingValues
    firing: list[Alert]


class ReadingEntry(Struct):
    """A reading. Its other keys are the columns of `--readings`."""

    time: Time
    market: str


class Threshold(Struct):
    """The value of `field` beyond which `alert` fires."""

    field: str
    alert: str
    value: float
    direction: Literal["above", "below"]
    resolve_value: float | None


class FieldsResponse(Struct):
    """The stored range, each reading field's description, and the current thresholds."""

    market: str
    first_time: Time | None
    last_time: Time | None
    fields: dict[str, str]
    thresholds: list[Threshold]


class AlertRecord(Struct):
    """How often an alert fired, and what the index did within the crash horizon afterwards."""

    name: str
    firings: int
    per_month: float | None
    time_in_alarm: float
    median_duration_seconds: float | None
    decided: int
    followed_by_crash: int
    median_worst_return: float | None
    last_fired: Time


class TrackRecordResponse(Struct):
    """`base_rate` and `usual_worst_return` describe all blocks, for comparison with `alerts`."""

    market: str
    start: Time | None = field(name="from")
    end: Time | None = field(name="to")
    crash: str | None
    crashes: int
    base_rate: float | None
    usual_worst_return: float | None
    alerts: list[AlertRecord]


class PrepareResponse(Struct):
    """The progress of the replay that makes requests for a past time fast."""

    ready: bool
    indexed_blocks: int
    blocks: int


class StatusEntry(Struct):
    """A market's current state. Later versions may add keys."""

    market: str
    simulated: bool
    tone: str
    sentence: str
    age_seconds: float | None
    time: Time | None
    block: str
    windows: dict[WindowName, int]
    crash: dict[str, Any] | None
    reading: ReadingValues
    state_labels: dict[str, str]
    provisional: dict[str, Any] | None
    book_supermolecule_share: float | None
    portfolios: list[PortfolioReport]
    rules: list[dict[str, Any]]
    firing: list[Alert]
    feed: dict[str, Any]
    detectors: dict[str, bool]
    routes: list[dict[str, Any]]
    left_out: dict[str, list[str]]
    set_aside: list[dict[str, Any]]
