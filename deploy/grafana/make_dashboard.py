"""Generate the files in dashboards/: python -m deploy.grafana.make_dashboard"""

import json
from pathlib import Path

from deploy.grafana.desk_panels import create_desk_panels
from deploy.grafana.operator_panels import create_operator_panels
from deploy.grafana.panels import DATASOURCE, JsonObject, arrange_panels

OUTPUT_DIRECTORY = Path(__file__).with_name("dashboards")
CRITICAL_ALERT_PATTERN = "CrashPrecursor|MarketFalling|FeedStale"
# The title and the panels, by uid.
DASHBOARDS = {
    "comove": ("comove", create_operator_panels),
    "comove-desk": ("comove desk", create_desk_panels),
}


def create_annotation(title: str, name_matcher: str, color: str) -> JsonObject:
    """Create an annotation for the firing alerts that the PromQL `name_matcher` selects."""
    firing = f'comove_alert_firing{{market="$market", {name_matcher}}}'
    return {
        "name": title,
        "datasource": DATASOURCE,
        "enable": True,
        "iconColor": color,
        # Without max_over_time, an alert that is shorter than the step could be missed.
        "expr": f"max by (market, name) (max_over_time({firing}[$__interval]) or {firing}) == 1",
        "step": "15s",
        "titleFormat": "{{name}}",
        "textFormat": "{{market}}",
    }


def render_dashboard(uid: str) -> str:
    """Return one of `DASHBOARDS` as JSON text."""
    title, create_panels = DASHBOARDS[uid]
    panels = create_panels()
    variables = [
        {"name": "datasource", "label": "Source", "type": "datasource", "query": "prometheus"},
        {
            "name": "market",
            "label": "Market",
            "type": "query",
            "datasource": DATASOURCE,
            "query": "label_values(comove_simulated, market)",
            "refresh": 2,
            "sort": 1,
        },
    ]
    annotations = [
        create_annotation("Critical alerts", f'name=~"{CRITICAL_ALERT_PATTERN}"', "red"),
        create_annotation("Detector alerts", f'name!~"{CRITICAL_ALERT_PATTERN}"', "orange"),
    ]
    arrange_panels(panels)
    dashboard = {
        "uid": uid,
        "title": title,
        "tags": ["comove"],
        "links": [
            {"type": "dashboards", "tags": ["comove"], "includeVars": True, "keepTime": True}
        ],
        "schemaVersion": 39,
        "timezone": "utc",
        "time": {"from": "now-7d", "to": "now"},
        "refresh": "30s",
        "graphTooltip": 1,
        "templating": {"list": variables},
        "annotations": {"list": annotations},
        "panels": panels,
    }
    return json.dumps(dashboard, indent=1) + "\n"


if __name__ == "__main__":
    for dashboard_uid in DASHBOARDS:
        (OUTPUT_DIRECTORY / f"{dashboard_uid}.json").write_text(render_dashboard(dashboard_uid))
