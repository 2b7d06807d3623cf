// Draw each figure once its section is open, in the reader's colour scheme.

const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");
const darkColors = new Map(JSON.parse(document.querySelector("script.dark-colors").textContent));
const config = {
  responsive: true,
  displaylogo: false,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "autoScale2d"],
};
// On a narrow screen, each entry of a legend takes a line.
const NARROW_WIDTH = 600;
const LEGEND_LINE_HEIGHT = 22;

/** Replace the colours in a part of a figure. A label that spells a colour is unchanged. */
function convertToDark(value, key = "") {
  if (typeof value === "string") return (/color/.test(key) && darkColors.get(value)) || value;
  if (Array.isArray(value)) return value.map((item) => convertToDark(item, key));
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([k, item]) => [k, convertToDark(item, k)]));
}

function drawFigure(script) {
  const target = script.previousElementSibling.firstElementChild;
  const scheme = darkSchemeQuery.matches ? "dark" : "light";
  if (target.dataset.scheme === scheme) return;
  target.dataset.scheme = scheme;
  const figure = JSON.parse(script.textContent);
  const { data, layout } = figure;
  Object.assign(layout, { paper_bgcolor: "white", plot_bgcolor: "white" });
  // On a touch screen, a drag scrolls the page until the toolbar selects the zoom.
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
  if (target.clientWidth < NARROW_WIDTH && data.length > 1) {
    layout.height += LEGEND_LINE_HEIGHT * data.filter((trace) => trace.showlegend !== false).length;
    // A blank title keeps the toolbar from covering the first entry.
    layout.legend.title = { text: " ", side: "top" };
  }
  target.style.height = `${layout.height}px`;
  Plotly.react(target, { ...(scheme === "dark" ? convertToDark(figure) : figure), config });
}

function drawOpenFigures() {
  document.querySelectorAll("details[open] script.figure").forEach(drawFigure);
}

function showTarget(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
  target?.scrollIntoView();
}

document.addEventListener("toggle", drawOpenFigures, { capture: true });
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  // In a notebook's frame, the link resolves against the notebook's URL, and would load that.
  if (window.top !== window) event.preventDefault();
  showTarget(link.getAttribute("href"));
});
darkSchemeQuery.addEventListener("change", drawOpenFigures);
addEventListener("beforeprint", () => {
  for (const section of document.querySelectorAll("details")) section.open = true;
  drawOpenFigures();
});
drawOpenFigures();
showTarget(location.hash);
