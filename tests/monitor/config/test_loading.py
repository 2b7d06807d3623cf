import re
import subprocess
import sys

import pytest

from comove_monitor.config.factories import create_detector_settings
from comove_monitor.config.loading import load_config, load_service_config
from comove_monitor.config.schema import Config, MarketConfig, RouteConfig
from comove_streams.errors import InputError
from comove_streams.times import HOUR
from tests.support.environment import ROOT
from tests.support.processes import run_comove


@pytest.fixture
def load_toml(tmp_path):
    def write_and_load(text, **flags):
        (tmp_path / "comove.toml").write_text(text, newline="")
        return load_config({"config": tmp_path / "comove.toml"} | flags)

    return write_and_load


def test_flags_override_the_file_in_every_market(load_toml):
    text = 'listen = "127.0.0.1:1"\n[[markets]]\nsymbols = ["A"]\n[[markets]]\nblock = "5m"'
    config = load_toml(text, top=7, listen=None, notify=["http://127.0.0.1/"], block=None)
    assert [(m.top, m.symbols, m.block) for m in config.markets] == [(7, [], None), (7, [], "5m")]
    assert (config.listen, config.routes[0].url) == ("127.0.0.1:1", "http://127.0.0.1/")


def test_market_flag_selects_one_of_several_or_names_the_only_one(load_toml):
    text = '[[markets]]\nname = "a"\n[[markets]]\nvenue = "binance"'
    assert [market.venue for market in load_toml(text, market="binance").markets] == ["binance"]
    assert load_toml("", market="mine").markets[0].name == "mine"
    with pytest.raises(InputError, match="did you mean binance"):
        load_toml(text, market="binanse")


def test_byte_order_mark_and_crlf_are_accepted(load_toml):
    assert load_toml("\ufeff[[markets]]\r\ntop = 5\r\n") == load_toml("[[markets]]\ntop = 5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('lisen = "x"', "unknown key lisen; did you mean listen?"),
        ("[[markets]]\nshort_windw = 50", "short_windw in markets[0]; did you mean short_window?"),
        ('[[markets]]\nsensitivity = "hihg"', "sensitivity cannot be 'hihg'; did you mean high?"),
        ('[[markets]]\ntop = "ten"', "markets[0].top: expected `int`, got `str`"),
        ("[[markets]]\ntop = 0", "markets[0].top: expected `int` >= 1"),
        ("top = 5", "top is a setting of a market; put it below a line [[markets]]"),
        ('[[markets]]\nlisten = "x"', "put it at the top of the file"),
        ("[[routes]]\nnames = []", "missing required field `url`"),
        ("[[markets]]\nthresholds = { state = -1 }", "markets[0].thresholds"),
        ("[[markets", "not valid TOML"),
        ("a = " + "[" * 100_000, "not valid TOML"),
        ("#" * 2_000_000, "longer than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_file_error_names_the_cause(load_toml, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_toml(text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"thresholds": {"eigen": 2.0}}, "did you mean eigenvalue"),
        ({"short_window": 300}, "must be at least twice"),
        ({"prior": "absent.json"}, "absent.json: No such file"),
    ],
)
def test_detector_settings_are_validated(settings, message):
    with pytest.raises(InputError, match=message):
        create_detector_settings(MarketConfig(**settings), HOUR)


def test_init_writes_every_setting_with_a_valid_value_and_overwrites_nothing(tmp_path, load_toml):
    assert run_comove("init", cwd=tmp_path).returncode == 0
    text = (tmp_path / "comove.toml").read_text()
    assert run_comove("init", cwd=tmp_path).returncode == 2
    assert load_toml(text) == Config()
    for section in Config, MarketConfig, RouteConfig:
        for name in section.__struct_fields__:
            assert re.search(rf"^#? ?({name} =|\[.*{name}\])", text, re.MULTILINE), name
    assert load_toml(re.sub(r"^# (\w+ = |\[)", r"\1", text, flags=re.MULTILINE)).routes


def test_help_imports_no_expensive_module():
    code = "import sys, comove.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"numpy", "polars", "aiohttp", "msgspec", "rich"} & set(loaded)


def test_invalid_flag_error_names_the_flag():
    with pytest.raises(InputError, match=r"^--crash-depth: .* write 15% as 0.15"):
        load_config({"crash_depth": 15.0})
    kafka = {"kafka": "127.0.0.1:1", "topic": "trades"}
    with pytest.raises(InputError, match=r"^--topic: .*0-9\._-"):
        load_config(kafka | {"topic": "two words"})
    with pytest.raises(InputError, match=r"^unknown key pirce in --field; did you mean price"):
        load_config(kafka | {"field": ["pirce=p"]})


def test_zero_crash_depth_is_rejected_and_not_ignored():
    with pytest.raises(InputError, match=r"^--crash-depth: expected `float` > 0"):
        load_config({"crash_depth": 0.0})


def test_unnamed_kafka_market_is_selected_by_its_topic(load_toml):
    kafka_market = '[[markets]]\n[markets.kafka]\nbrokers = "127.0.0.1:1"\ntopic = "trades"\n'
    text = f"[[markets]]\ntop = 5\n{kafka_market}"
    assert [m.kafka.topic for m in load_toml(text, market="trades").markets] == ["trades"]
    assert [(m.top, m.kafka) for m in load_toml(text, market="coinbase").markets] == [(5, None)]


def test_ambiguous_market_name_is_rejected(load_toml):
    with pytest.raises(InputError, match="two markets are called 'coinbase'"):
        load_toml("[[markets]]\ntop = 5\n[[markets]]\ntop = 6", market="coinbase")


def test_route_may_filter_on_a_market_that_is_not_selected(tmp_path):
    path = tmp_path / "comove.toml"
    markets = '[[markets]]\nname = "crypto"\n[[markets]]\nname = "stocks"\n'
    route = '[[routes]]\nurl = "http://127.0.0.1/"\nmarkets = ["{}"]'
    path.write_text(markets + route.format("stocks"))
    config = load_service_config({"config": path, "market": "crypto"})
    assert ([m.name for m in config.markets], config.routes[0].markets) == (["crypto"], ["stocks"])
    path.write_text(markets + route.format("stokcs"))
    with pytest.raises(InputError, match="route 1 names 'stokcs'; did you mean stocks"):
        load_service_config({"config": path, "market": "crypto"})


def test_loaded_configuration_is_immutable(load_toml):
    with pytest.raises(AttributeError):
        load_toml("").markets[0].name = "other"
