// Draws each figure from the JSON inside it. The shape of that JSON is `Chart` in chart.rs.
"use strict";

const figures = [...document.querySelectorAll("figure")].map((figure) => ({
  plot: figure.querySelector(".plot"),
  chart: JSON.parse(figure.querySelector("script").textContent),
}));
const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Plotly reads tags and entities in labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

async function loadPlotly() {
  const packed = Uint8Array.from(atob(document.getElementById("plotly").textContent), (byte) => byte.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const script = document.createElement("script");
  script.textContent = await new Response(unpacked).text();
  document.head.append(script);
}

function trace(chart, line) {
  const color = token(`series-${line.colour}`);
  const labelled = line.labels.length > 0;
  const isAlone = (_, at) => line.y[at - 1] == null && line.y[at + 1] == null;
  const reach = (end) => line.intervals.map((ends, at) => (ends ? Math.abs(ends[end] - line.y[at]) : null));
  const place = chart.x.scale === "time" ? "" : `%{text}${chart.x.scale === "linear" ? " at %{x:,.4~r}" : ""}: `;
  return {
    name: plain(line.name),
    x: line.x,
    y: line.y,
    text: line.labels.map(plain),
    mode: "lines+markers",
    line: { color, width: 1.8, dash: line.dashed ? "dot" : "solid" },
    // A point without a neighbour has no line to show it.
    marker: { color, opacity: 1, line: { width: 0 }, size: labelled && chart.x.scale === "linear" ? 7 : line.y.map((y, at) => (isAlone(y, at) ? 4 : 0)) },
    error_y: { visible: line.intervals.length > 0, array: reach(1), arrayminus: reach(0), color, thickness: 1, width: 3 },
    hovertemplate: `${labelled ? place : ""}%{y:,.4~r} ${plain(chart.y.title)}<extra>%{fullData.name}</extra>`,
  };
}

function axis({ title, scale, ticks }) {
  const [grid, muted] = [token("grid"), token("muted")];
  const shared = { gridcolor: grid, linecolor: grid, zerolinecolor: grid, title: { text: plain(title), standoff: 8, font: { size: 12 } } };
  const named = ticks.length > 0 && { tickvals: ticks.map(([at]) => at), ticktext: ticks.map(([, name]) => plain(name)) };
  const own = {
    linear: { rangemode: "tozero", tickformat: ",~r" },
    log: { type: "log", tickformat: ",~r", dtick: 1 },
    percentile: { zeroline: false },
    time: { showgrid: false, spikecolor: muted, spikethickness: 1, tickformat: ",~r" },
  };
  return { ...shared, ...own[scale], ...named };
}

function layout(chart) {
  const [muted, overTime] = [token("muted"), chart.x.scale === "time"];
  const label = (text, textposition) => ({ text: plain(text), textposition, font: { size: 11, color: muted } });
  const spans = chart.spans.map(({ from, to, name }, at) => ({
    type: "rect", layer: "below", yref: "paper", x0: from, x1: to, y0: 0, y1: 1,
    line: { width: 0 }, fillcolor: token(at % 2 ? "span-odd" : "span-even"),
    label: { ...label(name, "top center"), yanchor: "bottom" },
  }));
  const limits = chart.limits.map(({ value, name }) => ({
    type: "line", xref: "paper", x0: 0, x1: 1, y0: value, y1: value,
    line: { color: token("bad"), width: 1, dash: "dash" }, label: { ...label(name, "start"), font: { size: 11, color: token("bad") } },
  }));
  const extent = overTime && chart.spans.length > 0 && { range: [chart.spans[0].from, chart.spans.at(-1).to] };
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: muted },
    paper_bgcolor: token("card"),
    plot_bgcolor: token("card"),
    // Fixed margins keep the panels of a timeline in line.
    margin: overTime ? { l: 70, r: 175, t: 18, b: 24, autoexpand: false } : { l: 62, r: 12, t: 28, b: 44 },
    xaxis: { ...axis(chart.x), ...extent, ...(overTime && { title: null, ticksuffix: ` ${chart.x.title}` }) },
    yaxis: { ...axis(chart.y), fixedrange: overTime },
    showlegend: true,
    legend: overTime ? { x: 1.005, y: 1 } : { orientation: "h", x: 0, y: 1.03, yanchor: "bottom" },
    hovermode: overTime ? "x unified" : "closest",
    hoverlabel: { bgcolor: token("card"), font: { color: token("text") }, namelength: -1 },
    modebar: { bgcolor: token("card"), color: muted, activecolor: token("text") },
    shapes: [...spans, ...limits],
    uirevision: true,
  };
}

function draw({ plot, chart }) {
  const buttons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
  const config = { responsive: true, displaylogo: false, modeBarButtons: buttons, doubleClick: "reset", showTips: false };
  return Plotly.react(plot, chart.lines.map((line) => trace(chart, line)), layout(chart), config);
}

function zoomTogether(plots) {
  for (const plot of plots) {
    plot.on("plotly_relayout", () => {
      const range = plot.layout.xaxis.range;
      const behind = plots.filter((other) => String(other.layout.xaxis.range) !== String(range));
      // Unlike `relayout`, `update` does not raise this event again.
      behind.forEach((other) => Plotly.update(other, {}, { "xaxis.range": [...range] }));
    });
  }
}

async function main() {
  await loadPlotly();
  for (const figure of figures) await draw(figure);
  zoomTogether(figures.filter(({ chart }) => chart.x.scale === "time").map(({ plot }) => plot));
  darkScheme.addEventListener("change", () => figures.forEach(draw));
  document.body.dataset.drawn = figures.length;
}

main();
