"""The alerts: links to them, their evidence, their thresholds and their track record."""

import re

import pytest
from msgspec import convert
from playwright.sync_api import expect

from comove_monitor.alerts.alert import Alert
from comove_monitor.alerts.links import build_alert_url
from tests.monitor.web.page.helpers import (
    format_minute,
    get_plot,
    get_rows,
    get_state,
    show_state,
    wait_for_render,
)

pytestmark = pytest.mark.xdist_group("page")


def get_evidence(page):
    """Return the top-level evidence of the selected alert, by label."""
    pairs = page.locator("#alert .content > details > dl > dt").evaluate_all(
        "(terms) => terms.map((term) => [term.textContent, term.nextSibling.textContent])"
    )
    return dict(pairs)


def test_link_of_a_notice_opens_its_alert_and_the_market_at_that_time(page, client, alerts):
    notice, warning = alerts["CrashOutcome"], alerts["CrashPrecursor"]
    # The time is unchanged, although it is unknown while the alert loads.
    show_state(page, view="structure", time=warning["since"])
    page.goto(build_alert_url(f"{client.url}/", convert(notice, Alert)))
    expect(page.locator("#alert h2")).to_have_text(warning["title"])
    expect(page.locator("#alert h2")).to_be_in_viewport()
    expect(page.locator("#alert .updates")).to_contain_text(notice["summary"])
    expect(page.locator("#matrix")).to_contain_text(f"As of {format_minute(warning['since'])}")
    expect(page.locator("#moment-label")).to_have_text(f"Past: {format_minute(warning['since'])}")
    evidence = get_evidence(page)
    for label, key in ("Crash risk", "risk"), ("Threshold", "threshold"):
        assert evidence[label] == f"{warning['evidence'][key]:.1%}"
    page.get_by_role("link", name="24 blocks before").click()
    expect(page.locator("#moment-label")).not_to_contain_text(format_minute(warning["since"]))
    assert get_state(page)["time"] < warning["since"]


@pytest.mark.parametrize("device", ["desktop"])
def test_evidence_has_labels_and_units(page, client, alerts):
    transition = alerts["MarketStateTransition"]
    show_state(page, alert=transition["id"])
    evidence = get_evidence(page)
    assert evidence["New state"] == f"state {transition['evidence']['to']}"
    assert re.fullmatch("one state has become.*|a sudden rotation.*", evidence["Kind of change"])
    assert re.fullmatch(r"\d+ blocks?", evidence["Measured over the last"])
    escalation = alerts["FallEscalation"]
    history = client.get_json(f"/api/alerts?market=m&to={escalation['time']}")
    fall = [alert for alert in history if alert["name"] == "MarketFalling"][-1]
    page.select_option("[name=name]", "MarketFalling")
    page.locator("#alerts").get_by_text(fall["title"]).click()
    expect(page.locator("#alert .updates")).to_contain_text(escalation["title"])
    assert get_evidence(page)["Fall of the index"] == f"{fall['evidence']['fall']:.1%}"


def test_alert_under_the_headline_opens_its_details(page, client):
    (alert,) = (a for a in client.get_json("/api/status")[0]["firing"] if a["name"] == "LowIndex")
    show_state(page, view="health")
    page.locator("#firing").get_by_role("link", name="LowIndex").click()
    expect(page.locator("#alert")).to_contain_text(alert["summary"])
    expect(page.locator("#alert h2")).to_be_in_viewport()
    expect(page.locator("#alert")).to_be_focused()


def test_focus_and_scroll_position_persist_after_a_new_alert(page, client, alerts):
    feed_status = client.markets["m"].feed.status
    show_state(page, view="alerts")
    link = page.locator(f"#alerts [data-key='{alerts['EigenvalueJump']['id']}'] a")
    link.press("Enter")
    wait_for_render(page)
    summary = page.locator("#alert .content > details > summary")
    summary.press("Enter")
    link.focus()
    top = link.bounding_box()["y"]
    items = page.locator("#alerts li")
    item_count = items.count()
    feed_status.stale_reason = "a test"
    try:
        expect(items).to_have_count(item_count + 1)
        expect(link).to_be_focused()
        assert link.bounding_box()["y"] == pytest.approx(top, abs=2)
        expect(page.locator("#alert .content > details > dl")).to_be_visible()
    finally:
        feed_status.stale_reason = None
        client.markets["m"].feed.advance()
    expect(page.locator("#firing")).not_to_contain_text("FeedStale")


def test_thresholds_are_drawn_on_their_rows(page, client):
    def get_thresholds():
        return get_plot(
            page, "#timeline", "data.flatMap((t) => t.name === 'threshold' ? t.y[0] : [])"
        )

    thresholds = client.get_json("/api/fields")["thresholds"]
    scores = [each for each in thresholds if each["field"].endswith("_score")]
    assert len(scores) == 3
    show_state(page, series="scores")
    assert get_thresholds() == [95, *(each["value"] for each in scores)]
    expect(page.locator("#timeline .plot")).to_contain_text("EigenvalueJump fires above")
    show_state(page, view="rules")
    assert get_thresholds() == [95, 0.4]
    rows = get_rows(page, "#rules")
    for row, rule in zip(rows, client.get_json("/api/status")[0]["rules"], strict=True):
        assert (row[0], row[2]) == (rule["name"] + rule["condition"], rule["value_text"])
    assert [rows[1][1][:6], rows[2][1]] == ["firing", "not firing"]


def test_track_record_lists_each_alert_type_beside_the_base_rate(page, client):
    record = client.get_json("/api/track-record")
    show_state(page, view="record")
    rows = {row[0]: row for row in get_rows(page, "#track-record")}
    assert list(rows) == [kind["name"] for kind in record["alerts"]]
    (warning,) = (kind for kind in record["alerts"] if kind["name"] == "CrashPrecursor")
    assert rows["CrashPrecursor"][1].endswith(
        f"({warning['followed_by_crash']} of {warning['decided']})"
    )
    expect(page.locator("#track-record")).to_contain_text(
        f"{record['base_rate']:.1%} of all blocks"
    )
    page.get_by_role("link", name="firings of EigenvalueJump").click()
    expect(page.locator("#alerts li")).to_have_count(int(rows["EigenvalueJump"][3]))
