"""On real markets, each sentence of the detectors' alerts is true of the readings and prices."""

import re
import statistics
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

import numpy as np
import pytest

from comove_detectors.hysteresis import AlertTransition
from comove_detectors.pipeline import Pipeline
from comove_detectors.registry import DETECTORS
from comove_detectors.settings import DetectorSettings
from comove_streams.files import read_history
from comove_streams.times import MAX_TIMESTAMP
from tests.support.markets import (
    HOURLY_SETTINGS,
    collect_transitions,
    compute_prices,
    run_pipeline,
    simulate_returns,
)

ALERT_NAMES = [detector.alert_name for detector in DETECTORS]
MAX_BLOCKS = 4_000
PERIOD = r"(?:on \S+|in the (\d+) trading days to \S+|in the last (\d+) hourly blocks)"
TRACK_RECORD = r" In backtests, about \d\d% of these marked a real event\."


class BlockRecord(NamedTuple):
    reading: dict
    members: set
    returns: dict


class AlertRecord(NamedTuple):
    """A transition, with the blocks up to it. `date` is None unless they are daily."""

    transition: AlertTransition
    blocks: list[BlockRecord]
    date: str | None
    tested_symbols: set[str]


@pytest.fixture(scope="module", params=["germany_daily_1999_2018", "crypto_hourly_2021_2023"])
def records(request, data_directory):
    history = read_history([data_directory / "bars" / f"{request.param}.parquet"], MAX_TIMESTAMP)
    pipeline = Pipeline(DetectorSettings.for_block(history.block_length))
    market, blocks, records = pipeline.market, [], []
    for block in islice(history.blocks, MAX_BLOCKS):
        result = pipeline.update(block.end, block.symbols, block.prices)
        assert not result.failures
        if result.reading["skipped"]:
            continue
        columns = np.flatnonzero(~np.isnan(market.latest_returns))
        returns = dict(
            zip(market.get_symbols(columns), market.latest_returns[columns], strict=True)
        )
        detector = pipeline.runners["supermolecule"].detector
        members, tested_symbols = (
            set(market.get_symbols(np.flatnonzero(mask)))
            for mask in (detector.member_mask, detector.mode.inverse_scales)
        )
        blocks.append(BlockRecord(result.reading, members, returns))
        start = datetime.fromtimestamp((block.end - history.block_length) / 1e9, UTC)
        date = start.date().isoformat() if pipeline.settings.is_daily else None
        records += [
            AlertRecord(transition, blocks[-300:], date, tested_symbols)
            for transition in result.transitions
            if transition.name in ALERT_NAMES
        ]
    return records


def match_firings(records, name, pattern, kind=None):
    """Yield each firing, its number of recent blocks, and the other groups of `pattern`."""
    firings = [
        record
        for record in records
        if (record.transition.name, record.transition.status) == (name, "firing")
        and record.transition.evidence.get("kind") == kind
    ]
    assert len(firings) >= 3
    for record in firings:
        match = re.fullmatch(pattern + TRACK_RECORD, record.transition.summary)
        assert match, record.transition.summary
        figure, days, hours, *groups = match.groups()
        assert figure in record.transition.title
        yield record, int(days or hours or 1), figure, *groups


def parse_names(text):
    """Return the listed names, and the total count including those that are omitted."""
    listed_text, _, omitted_text = (text or "").partition(" and ")
    names = set(filter(None, listed_text.split(", ")))
    return names, len(names) + int(omitted_text.removesuffix(" more") or 0)


def compute_agreement(blocks, symbols):
    shares = []
    for block in blocks:
        signs = np.sign([block.returns[symbol] for symbol in symbols & block.returns.keys()])
        products = np.outer(signs, signs)[np.triu_indices(len(signs), 1)]
        if 2 * len(signs) >= len(symbols):
            shares.append(np.mean(products[products != 0] > 0))
    return 100 * np.mean(shares)


def test_supermolecule_summary_matches_the_cluster_and_the_signs(records):
    pattern = (
        rf"(\d+)% of the pairs(?: of \d+ symbols)? moved the same way {PERIOD}, "
        r"against (\d+)% in the (\d+) before\. "
        r"The supermolecule (?:(grew|went) from (\d+) to|still has) (\d+) of (\d+) symbols"
        r"(?:: (?:([^;]+) joined)?(?:; )?(?:([^;]+) left)?)?\."
    )
    for record, length, *groups in match_firings(records, "SupermoleculeGrowth", pattern):
        share, earlier_share, baseline_length, verb, earlier_size, size, total, joined, left = (
            groups
        )
        block, earlier_block = record.blocks[-1], record.blocks[-1 - length]
        assert int(share) > int(earlier_share)
        symbols, baseline = (
            record.tested_symbols,
            record.blocks[-length - int(baseline_length) : -length],
        )
        assert (
            len(symbols) == int(total)
            or f"of {len(symbols)} symbols moved" in record.transition.summary
        )
        assert int(share) == pytest.approx(
            compute_agreement(record.blocks[-length:], symbols), abs=0.51
        )
        assert int(earlier_share) == pytest.approx(compute_agreement(baseline, symbols), abs=0.51)
        assert int(total) == block.reading["symbols"]
        assert int(size) == block.reading["supermolecule_size"]
        assert int(earlier_size or size) == earlier_block.reading["supermolecule_size"]
        assert (verb == "grew") == (len(block.members) > len(earlier_block.members))
        for text, expected in (
            (joined, block.members - earlier_block.members),
            (left, earlier_block.members - block.members),
        ):
            names, count = parse_names(text)
            assert names <= expected
            assert count == len(expected)


def test_eigenvalue_summary_matches_the_index(records):
    pattern = (
        rf"One common factor drove (\d+)% of the variance {PERIOD}, against (\d+)% in the \d+ "
        r"before\. The index moved ([-+][\d.]+)%\. (.+) carried it most\."
    )
    for record, length, share, earlier_share, move, leaders in match_firings(
        records, "EigenvalueJump", pattern
    ):
        assert int(share) > int(earlier_share)
        assert int(share) == round(100 * record.transition.evidence["share"])
        index, earlier_index = (record.blocks[i].reading["index"] for i in (-1, -1 - length))
        assert float(move) == pytest.approx(100 * (index / earlier_index - 1), abs=0.051)
        assert parse_names(leaders)[0] <= {
            name for b in record.blocks[-length:] for name in b.returns
        }


def test_rotation_leaders_returned_more_than_its_laggards(records):
    pattern = (
        rf"A rotation ([\d.]+) times the usual size {PERIOD}: (.+) led; (.+) lagged\. "
        r"Closest to (?:the reverse of )?state \d+ \(.+ over .+\)\."
        r"(?: Overall dispersion was [\d.]+ times the usual\.)?"
    )
    for record, length, size, *sides in match_firings(
        records, "MarketStateTransition", pattern, "rotation"
    ):
        assert float(size) > 1
        leader_return, laggard_return = (
            sum(block.returns.get(name, 0) for block in record.blocks[-length:] for name in names)
            for names, _ in map(parse_names, sides)
        )
        assert leader_return > laggard_return


def test_messages_are_short_and_daily_ones_name_the_trading_date(records):
    firings = [record.transition for record in records if record.transition.status == "firing"]
    assert statistics.median(len(transition.summary) for transition in firings) < 300
    for transition, _, date, _ in records:
        assert re.search(r"\d", transition.title)
        assert len(transition.title) <= 90
        assert re.findall(r"\d{4}-\d\d-\d\d", transition.summary) == ([date] if date else [])
        if transition.status == "firing":
            assert re.search(r"against \d+%|times the usual", transition.summary[:160])
        else:
            assert f"has faded after {transition.evidence['blocks']} " in transition.summary


def test_track_record_is_qualified_if_the_threshold_is_not_the_default():
    returns = simulate_returns(2, 580, 20, 0.3)
    returns[-1] -= 0.08
    settings = replace(HOURLY_SETTINGS, thresholds={"eigenvalue": 2.0})
    transitions = collect_transitions(run_pipeline(compute_prices(returns), settings))
    (summary,) = (each.summary for each in transitions if each.name == "EigenvalueJump")
    assert "In backtests with default settings, about" in summary
