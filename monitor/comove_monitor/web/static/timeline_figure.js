// Build the timeline's figure: one row per field, with its thresholds and its alerts shaded.

import { getAlertTone } from "./episodes.js";
import { describeField } from "./fields.js";
import { escapeLabel, getColor } from "./plotting.js";

export const MARGIN = { l: 54, r: 8, t: 2, b: 36, pad: 3 };
const TITLE_HEIGHT = 28;
const DEFAULT_ROW_HEIGHT = 70;
const ROW_HEIGHTS = { symbol: 220, portfolio: 110, structure: 48 };
const TONE_COLORS = { alarm: "red", caution: "shading", stale: "purple", warming: "muted" };

// Plotly displays a numeric timestamp in local time, and a string unchanged.
const formatUtc = (time) => new Date(time).toISOString().slice(0, 23);
const getAxisName = (rowIndex) => (rowIndex ? `y${rowIndex + 1}` : "y");

function buildRowTraces(field, { columns, episodes, provisional }, { status, isDaily }) {
  const { name, label, tickFormat, reference, isCategory } = field;
  const color = getColor(field.color);
  // A daily block can end at the midnight after its trading date.
  const x = columns.time.map((time) => formatUtc(isDaily ? time - 1000 : time));
  const buildHover = (text) => `${escapeLabel(text)} %{y:${tickFormat}}<extra></extra>`;
  const style = isCategory
    ? { mode: "markers", marker: { color, size: 3 } }
    : { mode: "lines", line: { color, width: 1.6 } };
  const traces = [{ x, y: columns[name], ...style, hovertemplate: buildHover(label) }];
  if (name === "state") {
    traces[0].text = columns.state.map((state) => escapeLabel(status.state_labels[state] ?? ""));
    traces[0].hovertemplate = "State %{y:d} %{text}<extra></extra>";
  }
  if (reference) {
    const line = { color: getColor("muted"), width: 1, dash: "dot" };
    const hovertemplate = buildHover(describeField(reference).label);
    traces.push({ x, y: columns[reference], mode: "lines", line, hovertemplate });
  }
  const addPoints = (points, text, marker) =>
    points.length &&
    traces.push({
      x: points.map(([time]) => formatUtc(time)),
      y: points.map(([, value]) => value),
      mode: "markers",
      marker,
      hovertemplate: buildHover(text),
    });
  if (name === "risk") {
    // The threshold of CrashPrecursor moves, and only its value at each firing is stored.
    const warnings = episodes.filter(
      (each) => each.name === field.alert && each.evidence.threshold,
    );
    const marker = { symbol: "line-ew", size: 14, line: { color: getColor("amber"), width: 2 } };
    addPoints(
      warnings.map(({ since, evidence }) => [since, evidence.threshold]),
      "Threshold",
      marker,
    );
  }
  if (provisional?.reading[name] != null) {
    addPoints([[provisional.time, provisional.reading[name]]], "Provisional", {
      color,
      symbol: "circle-open",
    });
  }
  return traces;
}

/** Return the index of the row that `episode` is based on, or -1 if it belongs to none. */
function findEpisodeRow(episode, fields, thresholds) {
  const isSource = ({ name, alert, subject }) =>
    (alert === episode.name && subject === episode.subject) ||
    thresholds.some((threshold) => threshold.field === name && threshold.alert === episode.name);
  const rowIndex = fields.findIndex(isSource);
  return rowIndex < 0 && (episode.isPinned || getAlertTone(episode) === "stale") ? 0 : rowIndex;
}

function buildEpisodeShapes(episode, rowIndex, endTime) {
  const color = getColor(TONE_COLORS[getAlertTone(episode)]);
  const [x0, x1] = [episode.since, episode.end ?? endTime].map(formatUtc);
  const position = {
    xref: "x",
    yref: `${getAxisName(rowIndex)} domain`,
    x0,
    y0: 0,
    y1: 1,
    layer: "below",
  };
  return {
    ...position,
    x1,
    type: "rect",
    fillcolor: color,
    opacity: 0.22,
    line: { color, width: 1 },
  };
}

function buildTimeMarker(name, time, dash) {
  const [x, line] = [formatUtc(time), { color: getColor("blue"), width: 1.5, dash }];
  return { name, type: "line", xref: "x", yref: "paper", x0: x, x1: x, y0: 0, y1: 1, line };
}

/** Build the figure. `data.columns` has an array per field, and `data.range` is in milliseconds. */
export function buildTimelineFigure(data, context) {
  const { fields, thresholds, range, episodes, comparisonTime } = data;
  const rowHeight = ROW_HEIGHTS[context.view] ?? DEFAULT_ROW_HEIGHT;
  const getHeight = ({ isCategory }) => TITLE_HEIGHT + (isCategory ? 40 : rowHeight);
  const totalHeight = fields.reduce((sum, field) => sum + getHeight(field), 0);
  const [muted, grid, amber] = ["muted", "grid", "amber"].map(getColor);
  const layout = {
    height: totalHeight + MARGIN.t + MARGIN.b,
    margin: MARGIN,
    showlegend: false,
    hovermode: "x",
    xaxis: {
      type: "date",
      range: range.map(formatUtc),
      anchor: getAxisName(fields.length - 1),
      showgrid: false,
      hoverformat: context.isDaily ? "%Y-%m-%d" : "%Y-%m-%d %H:%M",
      tickfont: { color: muted },
    },
    shapes: [],
    annotations: [],
  };
  const traces = [];
  let top = totalHeight;
  fields.forEach((field, rowIndex) => {
    const yaxis = getAxisName(rowIndex);
    const domain = [top - getHeight(field), top - TITLE_HEIGHT].map((y) => y / totalHeight);
    top -= getHeight(field);
    traces.push(...buildRowTraces(field, data, context).map((trace) => ({ ...trace, yaxis })));
    layout[yaxis.replace("y", "yaxis")] = {
      domain,
      fixedrange: true,
      tickformat: field.tickFormat,
      tickfont: { color: muted },
      rangemode: field.isLevel ? "normal" : "tozero",
      nticks: 4,
      gridcolor: grid,
      zerolinecolor: grid,
    };
    const titleStyle = {
      xref: "paper",
      yref: "paper",
      y: domain[1],
      yshift: 3,
      yanchor: "bottom",
      showarrow: false,
    };
    const reference =
      field.reference && `, and ${describeField(field.reference).label.toLowerCase()} (dotted)`;
    const rowThresholds = thresholds.filter((each) => each.field === field.name);
    const conditions = rowThresholds.map(
      ({ alert, value, direction }) => `${alert} fires ${direction} ${field.format(value)}`,
    );
    const note = `<span style="color: ${amber}">${escapeLabel(conditions.join("; "))}</span>`;
    const text = `<b>${escapeLabel(field.label)}</b>${escapeLabel(reference ?? "")}  ${note}`;
    layout.annotations.push({ ...titleStyle, x: 0, xanchor: "left", xshift: -MARGIN.l, text });
    for (const { value } of rowThresholds) {
      const [x, line] = [range.map(formatUtc), { color: amber, width: 1, dash: "dash" }];
      traces.push({
        name: "threshold",
        x,
        y: [value, value],
        yaxis,
        mode: "lines",
        line,
        hoverinfo: "skip",
      });
    }
  });
  for (const episode of episodes) {
    const rowIndex = findEpisodeRow(episode, fields, thresholds);
    if (rowIndex >= 0) layout.shapes.push(buildEpisodeShapes(episode, rowIndex, range[1]));
  }
  if (context.time) layout.shapes.push(buildTimeMarker("time", context.time, "solid"));
  if (comparisonTime) layout.shapes.push(buildTimeMarker("since", comparisonTime, "dot"));
  return { data: traces, layout };
}
