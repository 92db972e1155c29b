// Converts a chart of labeling_ui/dashboard/charts.py, and the view's options, to a Plotly figure.

const PALETTE = ["#3a72c2", "#ed7829", "#2fa37c", "#a566d1", "#d9534f", "#b39a1e", "#2aa9c9", "#d768a5"];
const REFERENCE_COLOR = "#808a99";
const GRID_COLOR = "rgba(128, 138, 153, 0.22)";
const MAX_UNIFIED_LINES = 8; // more would not fit in one tooltip

// Plotly reads a subset of HTML in text, and %{...} in templates.
const escapeText = (text) => text.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);

const getLineKey = (chart, line) => line.key || `${chart.id}:${line.name}`;

// The exponential moving average, corrected for its start at zero, as in TensorBoard.
function smoothValues(values, weight) {
  let [sum, totalWeight] = [0, 0];
  return values.map((value) => (sum = weight * sum + value) / (totalWeight = weight * totalWeight + 1));
}

function buildTraces(chart, line, index, { smoothing, hiddenKeys }) {
  const color = line.color || (line.is_reference ? REFERENCE_COLOR : PALETTE[index % PALETTE.length]);
  const weight = chart.kind === "lines" && !line.is_reference ? smoothing : 0;
  const key = getLineKey(chart, line);
  const common = { x: line.x, legendgroup: String(index), meta: key, visible: hiddenKeys.includes(key) ? "legendonly" : true };
  const background = { ...common, mode: "lines", showlegend: false, hoverinfo: "skip" };
  const traces = [];
  if (line.band) {
    const [low, high] = line.band.map((values) => smoothValues(values, weight));
    traces.push({ ...background, x: [...line.x, ...line.x.toReversed()], y: [...low, ...high.reverse()], fill: "toself", fillcolor: `${color}2e`, line: { width: 0 } });
  } else if (weight) traces.push({ ...background, y: line.y, opacity: 0.2, line: { color, width: 1 } });
  traces.push({
    ...common,
    name: escapeText(line.name),
    y: smoothValues(line.y, weight),
    text: line.notes ?? undefined,
    mode: line.notes || line.x.length === 1 ? "lines+markers" : "lines",
    line: { color, width: chart.kind === "stacked" ? 1 : 2, dash: line.is_reference ? "dash" : "solid" },
    stackgroup: chart.kind === "stacked" ? "all" : undefined,
  });
  return traces;
}

export function buildFigure(chart, options) {
  const { isLog, ranges, hasLegend, textColor, backgroundColor } = options;
  const buildAxis = (range) => ({ gridcolor: GRID_COLOR, zerolinecolor: GRID_COLOR, automargin: true, autorange: !range, range, exponentformat: "SI", minexponent: 4 });
  const isShare = chart.kind !== "lines";
  const shareAxis = { tickformat: ".0%", hoverformat: ".0%", autorangeoptions: { include: [0, 1] } };
  return {
    data: chart.lines.flatMap((line, index) => buildTraces(chart, line, index, options)),
    layout: {
      font: { family: "system-ui, sans-serif", size: 11, color: textColor },
      paper_bgcolor: backgroundColor,
      plot_bgcolor: backgroundColor,
      margin: { l: 36, r: 8, t: 8, b: 36 },
      xaxis: { ...buildAxis(ranges.x), title: { text: chart.x_title, standoff: 6 }, hoverformat: ",.7~r", minexponent: 3, spikethickness: 1 },
      yaxis: { ...buildAxis(ranges.y), type: isLog ? "log" : "linear", hoverformat: ",.4~r", ...(isShare && shareAxis) },
      showlegend: hasLegend,
      legend: { orientation: "h", yref: "container", y: 0, yanchor: "bottom", maxheight: 0.3, traceorder: "normal", tracegroupgap: 0 },
      hovermode: chart.lines.length > MAX_UNIFIED_LINES ? "closest" : "x unified",
      hoverdistance: 60,
      hoverlabel: { namelength: -1 },
      dragmode: options.canDrag ? "zoom" : false,
    },
    config: { displayModeBar: false, showSendToCloud: false, showTips: false, responsive: true, doubleClick: "autosize" },
  };
}

export function buildImageFigure(chart, options) {
  const figure = buildFigure(chart, { ...options, textColor: "#1c2330", backgroundColor: "#ffffff" });
  Object.assign(figure.layout, { title: { text: escapeText(chart.title) }, margin: { l: 50, r: 20, t: 44, b: 44 } });
  return figure;
}
