"""Any symbol, the clusters, the movers and the portfolio."""

from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.monitor.web.page.helpers import (
    get_plot,
    get_rows,
    get_state,
    show_state,
    wait_for_render,
)

pytestmark = pytest.mark.xdist_group("page")


def parse_number(text):
    return float(text.replace(",", "").removesuffix("%"))


def test_search_opens_the_symbol(page, client):
    symbol = client.get_json("/api/symbol?market=m&symbol=CHIP1-USD")
    show_state(page, view="health")
    search = page.get_by_label("Find a symbol")
    search.fill("nosuch")
    expect(page.locator("#movers")).to_contain_text("No symbol contains “nosuch”")
    search.fill("chip1")
    search.press("Enter")
    expect(page.locator("#symbol h2").first).to_have_text("CHIP1-USD")
    wait_for_render(page)
    price = parse_number(page.locator("#symbol .tile b").first.inner_text())
    assert price == pytest.approx(symbol["price"], rel=1e-5)
    assert get_plot(page, "#timeline", "data[0].y.at(-1)") == symbol["price"]
    assert [row[:2] for row in get_rows(page, "#partners")] == [
        [partner["symbol"], f"{partner['pearson']:.2f}"] for partner in symbol["partners"]
    ]
    assert page.locator("#symbol-cluster .chips a").all_inner_texts() == symbol["cluster_members"]
    last_firing = [alert for alert in symbol["alerts"] if alert["status"] == "firing"][-1]
    expect(page.locator("#symbol-alerts")).to_contain_text(last_firing["title"])


def test_movers_are_ranked_and_clusters_have_all_members(page, client, alerts):
    time = alerts["MarketFalling"]["since"]
    show_state(page, view="symbols", time=time, rank="loss", span=6)
    symbols = client.get_json(f"/api/symbols?market=m&time={time}&blocks=6")["symbols"]
    symbols.sort(key=lambda row: (row["return"] is None, row["return"]))
    page.evaluate("() => document.querySelector('#more-symbols')?.click()")
    expect(page.locator("#movers tbody tr")).to_have_count(40)
    rows = get_rows(page, "#movers")
    assert [row[0] for row in rows] == [row["symbol"] for row in symbols]
    assert rows[0][2] == f"{symbols[0]['return']:+.1%}"

    clusters = client.get_json(f"/api/clusters?market=m&time={time}")["clusters"]
    groups = page.locator("#clusters .group")
    for index, cluster in enumerate(clusters):
        assert groups.nth(index).locator("li").all_inner_texts() == cluster["symbols"]
    assert groups.locator("li").count() == 40
    groups.first.get_by_role("link", name="Heat map").click()
    expect(page.locator("#matrix .ytick")).to_have_count(len(clusters[0]["symbols"]))


@pytest.mark.parametrize(("market", "symbol_count"), [("m", 40), ("top100", 100)])
def test_heat_map_labels_every_symbol_without_overlap(page, client, market, symbol_count):
    show_state(page, market=market, view="structure")
    labels = page.locator("#matrix .ytick text").evaluate_all(
        "(labels) => labels.map((label) => [label.textContent, label.getBoundingClientRect()])"
    )
    assert sorted(text.strip() for text, _ in labels) == sorted(client.markets[market].feed.symbols)
    assert len(labels) == symbol_count
    boxes = sorted((box for _, box in labels), key=lambda box: box["top"])
    assert all(a["bottom"] <= b["top"] + 1 for a, b in pairwise(boxes))
    assert min(box["left"] for box in boxes) >= page.locator("#matrix .plot").bounding_box()["x"]


def test_click_on_a_heat_map_bin_opens_its_symbols(page, client, device):
    rows = client.get_json("/api/figure?market=top150")["rows"]
    show_state(page, market="top150", view="structure")
    cells = page.locator("#matrix .nsewdrag")
    cells.evaluate("(cells) => cells.scrollIntoView()")
    box = cells.bounding_box()
    # The middle of the 11th row and the first column.
    point = box["x"] + box["width"] / 200, box["y"] + 0.105 * box["height"]
    (page.touchscreen.tap if device == "phone" else page.mouse.click)(*point)
    expect(page.get_by_role("link", name="Show all symbols")).to_be_visible()
    assert get_state(page)["symbols"].split(",") == rows[10] + rows[0]


def test_portfolio_shows_risk_contributions_stress_and_hedges(page, client, alerts):
    def get_value_at_risk():
        return parse_number(page.locator("#portfolio .tile b").first.inner_text())

    total, *_ = client.get_json("/api/status")[0]["portfolios"]
    show_state(page, view="portfolio")
    assert get_value_at_risk() == round(total["figures"]["var"])
    last_plotted = get_plot(page, "#timeline", "data[0].y.at(-1)")
    assert last_plotted == pytest.approx(total["figures"]["var"], rel=1e-3)
    assert [(row[0], parse_number(row[1])) for row in get_rows(page, "#contributions")] == [
        (holding["symbol"], holding["value"]) for holding in total["holdings"]
    ]
    assert [row[0] for row in get_rows(page, "#hedges")] == [
        f"{'Sell' if hedge['value'] < 0 else 'Buy'} {hedge['symbol']}" for hedge in total["hedges"]
    ]
    day, row = total["worst_days"][0], get_rows(page, "#stress")[0]
    assert (row[0], parse_number(row[2])) == (day["date"], -round(day["loss"]))
    expect(page.locator("#uncovered")).to_contain_text("UNLISTED")

    time = alerts["MarketFalling"]["since"]
    show_state(page, view="portfolio", time=time)
    page.select_option("[name=portfolio]", "<b>short</b>")
    wait_for_render(page)
    reading = client.get_json(f"/api/reading?time={time}")["reading"]
    assert get_value_at_risk() == pytest.approx(reading["portfolio_var.<b>short</b>"], abs=0.6)
    expect(page.locator("#timeline .plot")).to_contain_text("Value at risk of <b>short</b>")
