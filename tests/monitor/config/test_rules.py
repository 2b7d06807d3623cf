"""The validation of `[[rules]]`."""

import re
import tomllib
from dataclasses import replace

import pytest

from comove_detectors.base import Detector, DetectorResult
from comove_detectors.pipeline import Pipeline
from comove_detectors.plugin import DetectorPlugin
from comove_monitor.config.loading import load_config
from comove_monitor.config.rules import create_rules
from comove_streams.errors import InputError
from tests.support.environment import ROOT
from tests.support.markets import SMALL_SETTINGS


@pytest.fixture
def load_rules(tmp_path):
    def write_and_load(text, pipeline=None, **flags):
        (path := tmp_path / "comove.toml").write_text(text)
        config = load_config({"config": path} | flags)
        return create_rules(config, config.markets[0], pipeline or Pipeline(SMALL_SETTINGS))

    return write_and_load


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('measure="rsik"; above=0.1', "measure cannot be 'rsik'; did you mean risk? (symbol_ret"),
        ('measure="risk > 0.1"; above=0.1', "measure cannot be 'risk > 0.1'"),
        ('measure="risk"; abve=0.1', "key abve in rules[0]; did you mean above? (name, measure,"),
        ('measure="risk"; above=0.1; severity="high"', "(critical, info, warning)"),
        ('measure="risk"', "exactly one of the keys above and below"),
        ('measure="risk"; above=0.2; below=0.1', "exactly one of the keys above and below"),
        ('measure="risk"; above=20', "above cannot be 20, because the value ranges from 0 to 1"),
        ('measure="risk"; below=0', "below cannot be 0"),
        ('measure="index"; above=nan', "above must be a finite number"),
        ('measure="index"; below=-10; over="1d"; relative=true', "write 15% as 0.15"),
        ('measure="symbol_return"; symbol="A"; below=-10', "write 15% as 0.15"),
        ('measure="risk"; above=0.2; resolve_at=0.3', "resolve_at cannot be above the threshold"),
        ('measure="risk"; above=0.2; over="5m"', "over must be from 1 to 10,000 blocks of 1h"),
        ('measure="risk"; above=0.2; duration="soon"', "duration is written like 90s"),
        ('measure="risk"; above=0.2; relative=true', "relative needs the key over"),
        ('measure="symbol_return"; below=-0.1', "symbol_return needs the key symbol"),
        ('measure="correlation"; symbols=["A"]; above=0.5', "needs two different symbols"),
        ('measure="volatility"; symbol="A"; above=0.1', "symbol applies to symbol_return, symbol_"),
        ('measure="portfolio_var"; above=5', "portfolio_var needs holdings"),
        ('measure="risk"; above=0.2; markets=["coinbas"]', "did you mean coinbase?"),
    ],
)
def test_error_names_the_key_and_the_choices(load_rules, keys, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_rules('[[rules]]\nname = "Mine"\n' + keys.replace("; ", "\n"))


@pytest.mark.parametrize("names", [["CrashPrecursor"], ["Mine", "Mine"], ["a:b"], ["a\\n"]])
def test_reserved_duplicate_or_malformed_name_is_rejected(load_rules, names):
    with pytest.raises(InputError, match="name"):
        load_rules("".join(f'[[rules]]\nname="{n}"\nmeasure="risk"\nabove=0.1\n' for n in names))


def test_rule_applies_only_to_its_markets(load_rules):
    text = '[[markets]]\nname="a"\n[[markets]]\nname="b"\n'
    text += '[[rules]]\nname="Mine"\nmeasure="risk"\nabove=0.1\nmarkets=["b"]'
    assert [len(load_rules(text, market=name)) for name in "ab"] == [0, 1]


def test_field_of_a_plugin_is_a_measure(load_rules):
    class Breadth(Detector):
        key, alert_name, default_threshold = "breadth", "BreadthDrop", 1.0
        reading_fields = frozendict(rising_count="Symbols that rose")

        def update(self, market):
            return DetectorResult({"rising_count": 1}, 0.0)

    text = '[[rules]]\nname="Mine"\nmeasure="rising_count"\nbelow=3'
    pipeline = Pipeline(replace(SMALL_SETTINGS, plugins=(DetectorPlugin(Breadth, ""),)))
    assert load_rules(text, pipeline)[0].measure == "rising_count"
    with pytest.raises(InputError, match="name is already that of another alert"):
        load_rules(text.replace("Mine", "BreadthDrop"), pipeline)


def test_documented_examples_are_valid(load_rules):
    text = "".join(re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs" / "rules.md").read_text()))
    assert len(load_rules(text, holdings="holdings.csv")) == len(tomllib.loads(text)["rules"]) > 3
