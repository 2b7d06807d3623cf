"""Build Grafana's JSON for each type of panel, and lay the panels out."""

from collections.abc import Mapping, Sequence
from typing import Any

type JsonObject = dict[str, Any]

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
UNKNOWN_COLOR = "purple"
PERCENT_UNIT = "percentunit"

# A range query would keep showing the last value after the series ends.
_INSTANT_QUERY = {"instant": True, "range": False}
_TABLE_QUERY = _INSTANT_QUERY | {"format": "table"}


def create_row(title: str) -> JsonObject:
    return {"type": "row", "title": title, "collapsed": False, "gridPos": {"w": GRID_WIDTH, "h": 1}}


def create_time_series(
    title: str,
    description: str,
    queries_by_legend: Mapping[str, str],
    unit: str = "none",
    width: int = 6,
    **style: Any,
) -> JsonObject:
    """Create a line chart. `style` overrides Grafana's custom field options."""
    custom = {"lineInterpolation": "stepAfter", "lineWidth": 2, "showPoints": "never"} | style
    defaults = {"unit": unit, "color": {"mode": "palette-classic"}, "custom": custom}
    legend = {"displayMode": "list", "placement": "bottom", "showLegend": True}
    return _create_panel("timeseries", title, description, queries_by_legend, defaults) | {
        "gridPos": {"w": width, "h": 7},
        "options": {"legend": legend, "tooltip": {"mode": "multi"}},
    }


def create_stat(
    title: str,
    description: str,
    query: str,
    unit: str = "none",
    value_labels: Sequence[tuple[str, str]] = (),
    thresholds: Sequence[tuple[float, str]] = ((0, "text"),),
) -> JsonObject:
    """Create a panel that shows the current value of `query`, or UNKNOWN if it has none.

    `value_labels[n]` is the text and color of the value n. Each of `thresholds` is a lower bound
    and its color.
    """
    null_mapping = {"match": "null", "result": {"text": "UNKNOWN", "color": UNKNOWN_COLOR}}
    steps = [
        {"value": value, "color": color} for value, color in [(None, UNKNOWN_COLOR), *thresholds]
    ]
    defaults = {
        "unit": unit,
        "noValue": "UNKNOWN",
        "mappings": [
            _create_value_mapping(value_labels),
            {"type": "special", "options": null_mapping},
        ],
        "color": {"mode": "thresholds"},
        "thresholds": {"mode": "absolute", "steps": steps},
    }
    panel = _create_panel("stat", title, description, {title: query}, defaults)
    panel["targets"][0] |= _INSTANT_QUERY
    options = {"reduceOptions": {"calcs": ["last"]}, "colorMode": "value", "graphMode": "none"}
    return panel | {"gridPos": {"w": 4, "h": 3}, "options": options}


def create_table(
    title: str,
    description: str,
    label: str,
    columns: Mapping[str, tuple[str, str]],
    width: int = 12,
) -> JsonObject:
    """Create a table with a row for each value of `label`, by descending first column.

    `columns` maps each heading to its query and its unit.
    """
    queries = {f"{heading} of {{{{{label}}}}}": query for heading, (query, _) in columns.items()}
    panel = _create_panel("table", title, description, queries, {"custom": {"minWidth": 70}})
    headings = {}
    for target, heading in zip(panel["targets"], columns, strict=True):
        target |= _TABLE_QUERY
        headings[f"Value #{target['refId']}"] = heading
    panel["fieldConfig"]["overrides"] = [
        _create_override(
            heading, {"unit": unit, **({"decimals": 1} if unit == PERCENT_UNIT else {})}
        )
        for heading, (_, unit) in columns.items()
    ]
    names = {"excludeByName": {"Time": True}, "renameByName": headings | {label: label.title()}}
    return panel | {
        "gridPos": {"w": width, "h": 12},
        "options": {"sortBy": [{"displayName": next(iter(columns)), "desc": True}]},
        "transformations": [{"id": "merge", "options": {}}, {"id": "organize", "options": names}],
    }


def create_correlation_grid(title: str, description: str, query: str) -> JsonObject:
    """Create a colored table of `query`, with the label `symbol` as rows and `other` as columns."""
    bounds = [(None, "dark-blue"), (-0.5, "blue"), (-0.2, "gray"), (0.2, "orange"), (0.6, "red")]
    defaults = {
        "decimals": 2,
        "color": {"mode": "thresholds"},
        "thresholds": {
            "mode": "absolute",
            "steps": [{"value": value, "color": color} for value, color in bounds],
        },
        "custom": {"align": "center", "minWidth": 60, "cellOptions": {"type": "color-background"}},
    }
    panel = _create_panel("table", title, description, {"{{symbol}} {{other}}": query}, defaults)
    panel["targets"][0] |= _TABLE_QUERY
    heading_style = {"displayName": "Symbol", "custom.cellOptions": {"type": "auto"}}
    panel["fieldConfig"]["overrides"] = [_create_override("symbol\\other", heading_style)]
    fields = {"rowField": "symbol", "columnField": "other", "valueField": "Value"}
    return panel | {
        "gridPos": {"w": 14, "h": 12},
        "options": {},
        "transformations": [{"id": "groupingToMatrix", "options": fields | {"emptyValue": "null"}}],
    }


def create_state_timeline(
    title: str,
    description: str,
    queries_by_legend: Mapping[str, str],
    value_labels: Sequence[tuple[str, str]],
) -> JsonObject:
    """Create a band for each series. `value_labels[n]` is the text and color of the value n."""
    defaults = {
        "color": {"mode": "fixed", "fixedColor": "gray"},
        "mappings": [_create_value_mapping(value_labels)],
        "custom": {"fillOpacity": 80, "lineWidth": 0},
    }
    return _create_panel("state-timeline", title, description, queries_by_legend, defaults) | {
        "gridPos": {"w": 12, "h": 12},
        "options": {"showValue": "never", "mergeValues": True, "legend": {"showLegend": True}},
    }


def _create_value_mapping(value_labels: Sequence[tuple[str, str]]) -> JsonObject:
    options = {
        str(value): {"text": text, "color": color}
        for value, (text, color) in enumerate(value_labels)
    }
    return {"type": "value", "options": options}


def _create_override(field_name: str, properties: JsonObject) -> JsonObject:
    return {
        "matcher": {"id": "byName", "options": field_name},
        "properties": [{"id": name, "value": value} for name, value in properties.items()],
    }


def _create_panel(
    panel_type: str,
    title: str,
    description: str,
    queries_by_legend: Mapping[str, str],
    field_defaults: JsonObject,
) -> JsonObject:
    targets = [
        {
            "refId": chr(ord("A") + index),
            "datasource": DATASOURCE,
            "expr": query,
            "legendFormat": legend,
        }
        for index, (legend, query) in enumerate(queries_by_legend.items())
    ]
    return {
        "type": panel_type,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": field_defaults, "overrides": []},
    }


def arrange_panels(panels: Sequence[JsonObject]) -> None:
    """Set the id and grid position of each panel, filling rows from left to right."""
    x = y = bottom = 0
    for panel_id, panel in enumerate(panels, 1):
        position = panel["gridPos"]
        if x + position["w"] > GRID_WIDTH:
            x, y = 0, bottom
        position |= {"x": x, "y": y}
        panel["id"] = panel_id
        x, bottom = x + position["w"], max(bottom, y + position["h"])
