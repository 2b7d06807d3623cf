"""Selecting a past time, comparing it with an earlier one, and stepping through an event."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.monitor.web.page.helpers import (
    format_minute,
    get_plot,
    get_rows,
    get_state,
    show_state,
    wait_for_render,
)

pytestmark = pytest.mark.xdist_group("page")


def add_hours(time, hour_count):
    return f"{datetime.fromisoformat(time) + timedelta(hours=hour_count):%Y-%m-%dT%H:%M:%SZ}"


def drag_mouse(page, element, start, end):
    """Drag between two positions, which are relative to the top left corner of `element`."""
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    page.mouse.move(box["x"] + start[0], box["y"] + start[1])
    page.mouse.down()
    page.mouse.move(box["x"] + end[0], box["y"] + end[1], steps=2)
    page.mouse.up()


def fetch_heat_map(client, query):
    return client.get_json(f"/api/figure?market=m&{query}")["figure"]["data"][0]["z"]


def test_selected_time_shows_its_figures_and_changes(page, client, alerts):
    time, since = alerts["MarketFalling"]["since"], add_hours(alerts["MarketFalling"]["since"], -70)
    show_state(page, view="structure")
    live_values = get_plot(page, "#matrix", "data[0].z")
    page.fill("#time", time[:16])
    page.fill("#since", since[:16])
    wait_for_render(page)
    assert get_state(page) == {"view": "structure", "time": time, "since": since}
    expect(page.locator("#moment-label")).to_have_text(f"Past: {format_minute(time)}")
    for section in "#matrix", "#molecules", "#spectrum":
        expect(page.locator(section)).to_contain_text(f"As of {format_minute(time)}")
    values = get_plot(page, "#matrix", "data[0].z")
    assert values == fetch_heat_map(client, f"time={time}") != live_values

    changes = client.get_json(f"/api/changes?market=m&time={time}&since={since}")
    shares = [
        f"{changes['readings']['supermolecule_share'][key]:.1%}" for key in ("earlier", "value")
    ]
    (row,) = (row for row in get_rows(page, "#changes") if row[0] == "Supermolecule")
    for text, expected in zip(row[1:], shares, strict=True):
        assert float(text[:-1]) == pytest.approx(float(expected[:-1]), abs=0.5)
    joined = page.locator("#changes dt:text-is('Joined') + dd a").all_inner_texts()
    assert joined == changes["supermolecule"]["joined"] != []

    page.select_option("[name=values]", "change")
    wait_for_render(page)
    differences = fetch_heat_map(client, f"time={time}&since={since}")
    assert get_plot(page, "#matrix", "data[0].z") == differences
    page.get_by_text("All members").click()
    atom = client.get_json(f"/api/molecules?market=m&window=long&time={time}")["atoms"][0]
    group = page.locator("#molecules .group", has_text="Atom 1:")
    expect(group.locator("a")).to_have_text(atom["symbols"])
    page.get_by_text("All members").click()


def test_steps_and_playback_preserve_the_row_order(page, client, alerts):
    time = alerts["SupermoleculeGrowth"]["since"]
    show_state(page, view="structure", time=time, step=6)
    labels = get_plot(page, "#matrix", "data[0].y")
    for name in "Step forward", "Step forward", "Step forward", "Step back":
        page.get_by_label(name).click()
    expect(page.locator("#matrix")).to_contain_text(f"As of {format_minute(add_hours(time, 12))}")
    assert get_plot(page, "#matrix", "data[0].y") == labels

    last_time = client.get_json("/api/status?market=m")[0]["time"]
    show_state(page, time=add_hours(last_time, -2))
    page.click("#play")
    expect(page.locator("#moment-label")).to_have_text(f"Past: {format_minute(last_time)}")
    expect(page.locator("#play")).to_have_text("Play")
    page.click("#live")
    expect(page.locator("#moment-label")).to_have_text("Live")


def test_point_on_the_timeline_selects_its_reading(page, client, device):
    show_state(page)
    plot = page.locator("#timeline .plot")
    # The middle of the plot area, which has margins of 54 and 8 pixels.
    position = {"x": (plot.bounding_box()["width"] + 54 - 8) / 2, "y": 60}
    (plot.tap if device == "phone" else plot.click)(position=position)
    expect(page.locator("#moment-label")).to_contain_text("Past: ")
    wait_for_render(page)
    readings = client.get_json("/api/readings?market=m&limit=300")
    (reading,) = (each for each in readings[148:156] if each["time"] == get_state(page)["time"])
    expect(page.locator("#tiles b").first).to_have_text(f"{reading['risk']:.1%}")
    marker_time = get_plot(page, "#timeline", "layout.shapes.find((s) => s.name === 'time').x0")
    assert marker_time[:19] == reading["time"][:19]


def test_zoom_persists_after_a_new_block(page, client, device):
    def get_span_hours():
        start, end = map(datetime.fromisoformat, get_plot(page, "#timeline", "layout.xaxis.range"))
        return (end - start) / timedelta(hours=1)

    show_state(page, market="top100")
    spans = [get_span_hours()]
    if device == "phone":
        page.get_by_label("Zoom in").tap()
    else:
        drag_mouse(page, page.locator("#timeline .plot"), (400, 60), (800, 60))
        expect(page).to_have_url(re.compile("from="))
        wait_for_render(page)
        spans.append(get_span_hours())
        url = page.url
        page.keyboard.down("Control")
        page.mouse.wheel(0, -400)
        page.keyboard.up("Control")
        expect(page).not_to_have_url(url)
    expect(page.locator("[name=range]")).to_have_value("custom")
    wait_for_render(page)
    spans.append(get_span_hours())
    assert spans == sorted(set(spans), reverse=True)
    assert spans[-1] < 0.6 * spans[0]
    assert "time" not in get_state(page)

    zoomed_range = get_plot(page, "#timeline", "layout.xaxis.range")
    with page.expect_response(re.compile("api/timeline")):
        client.markets["top100"].feed.advance()
    assert get_plot(page, "#timeline", "layout.xaxis.range") == zoomed_range
    page.get_by_role("button", name="Reset zoom").click()
    page.select_option("[name=range]", "24")
    wait_for_render(page)
    assert len(get_plot(page, "#timeline", "data[0].x")) == 24


@pytest.mark.parametrize("device", ["desktop"])
def test_heat_map_zoom_persists_after_a_step(page):
    show_state(page, view="structure")
    full_range = get_plot(page, "#matrix", "layout.yaxis.range")
    plot = page.locator("#matrix .plot")
    drag_mouse(page, plot, (150, 50), (300, 200))
    expect(page.locator("#matrix .reset")).to_be_visible()
    zoomed_range = get_plot(page, "#matrix", "layout.yaxis.range")
    page.get_by_label("Step back").click()
    expect(page.locator("#moment-label")).to_contain_text("Past: ")
    wait_for_render(page)
    assert get_plot(page, "#matrix", "layout.yaxis.range") == zoomed_range != full_range
    page.click("#matrix .reset")
    wait_for_render(page)
    assert get_plot(page, "#matrix", "layout.yaxis.range") == full_range


def test_view_is_restored_from_its_url(page):
    selections = {"range": "72", "matrix": "pearson", "window": "long", "molecules": "short"}
    show_state(page, view="structure")
    for name, value in selections.items():
        page.locator(f"[name={name}]:visible").select_option(value)
    assert get_state(page) == {"view": "structure", **selections}
    page.reload()
    expect(page.locator("#matrix .caption")).to_contain_text("Correlation")
    for name, value in selections.items():
        expect(page.locator(f"[name={name}]:visible")).to_have_value(value)
    page.go_back()
    expect(page.locator("[name=molecules]")).to_have_value("long")
