// Draws a figure to fit its element, in reports, exported notebooks and widgets alike.
//
// Plotly neither wraps text nor rearranges subplots, so on a narrow screen they would overlap or be cut.

const NARROW = 620;
const NARROWEST_CHART = 380;
const LINE_HEIGHT = 16;
const TOOLBAR = 30;

async function drawFigure(plotly, host, figure, config) {
  const width = host.clientWidth;
  const parts = (fitsSideBySide(figure.layout, width) ? [figure] : oneBelowAnother(figure)).map((part) => fitted(part, width));
  while (host.children.length < parts.length) host.append(document.createElement("div"));
  eraseFigure(plotly, host, parts.length);
  await Promise.all(parts.map(({ data, layout }, at) => plotly.react(host.children[at], data, layout, config)));
  // No script runs while the page is laid out for paper, so the drawing must scale by itself.
  for (const svg of host.querySelectorAll(".main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
}

function eraseFigure(plotly, host, kept = 0) {
  for (const plot of [...host.children].slice(kept)) {
    plotly.purge(plot);
    plot.remove();
  }
}

function fitsSideBySide({ meta, title, annotations = [] }, width) {
  if (!(meta?.charts > 1)) return true;
  const headings = annotations.filter(({ name }) => name === "heading");
  if (!headings.length) return width >= NARROW;
  const longest = Math.max(...[title, ...headings].map(({ text }) => text.length));
  return width / meta.charts >= Math.max(NARROWEST_CHART, 8 * longest);
}

// Takes apart what `chart.draw` set side by side.
function oneBelowAnother({ data, layout }) {
  const rest = Object.fromEntries(Object.entries(layout).filter(([key]) => !/^[xy]axis/.test(key)));
  const headings = layout.annotations?.filter(({ name }) => name === "heading") ?? [];
  const notes = layout.annotations?.filter(({ name }) => name !== "heading") ?? [];
  return Array.from({ length: layout.meta.charts }, (_, at) => {
    const suffix = at ? at + 1 : "";
    const [axis, [left, right]] = [`x${suffix}`, layout[`xaxis${suffix}`].domain];
    const moved = (marks) => marks.filter(({ xref }) => xref === axis).map((mark) => ({ ...mark, xref: "x" }));
    const remarks = notes.filter(({ xref, x }) => xref === "paper" && left <= x && x <= right);
    const untitled = { title: {}, margin: { t: 10 }, height: layout.height - 56 };
    return {
      data: data.filter(({ xaxis }) => xaxis === axis).map((trace) => ({ ...trace, xaxis: "x", yaxis: "y" })),
      layout: {
        ...rest,
        ...(at && (headings.length ? { title: { ...layout.title, text: headings[at - 1].text } } : untitled)),
        xaxis: { ...layout[`xaxis${suffix}`], anchor: "y", domain: [0, 1] },
        yaxis: { ...layout[`yaxis${suffix}`], anchor: "x", showticklabels: true },
        shapes: moved(layout.shapes ?? []),
        annotations: [...moved(notes), ...remarks.map((remark) => ({ ...remark, x: 0.5 }))],
      },
    };
  });
}

function fitted(figure, width) {
  const { data, layout } = structuredClone(figure);
  const { title, xaxis, yaxis, meta } = layout;
  Object.assign(layout, { width, height: layout.height ?? 400 });
  if (title?.text) {
    title.text = wrapped(title.text, (width - 20 - TOOLBAR) / 7.6);
    if (lines(title.text) > 1) {
      const more = 18 * (lines(title.text) - 1);
      Object.assign(title, { yref: "container", yanchor: "top", y: 1 - 24 / (layout.height += more) });
      layout.margin = { ...layout.margin, t: (layout.margin?.t ?? 66) + more };
    }
  }
  const rows = [];
  // `text_width` is the share of the width that each label of a text trace may take.
  if (meta?.text_width) {
    for (const trace of data.filter(({ mode }) => mode === "text")) {
      trace.text = trace.text.map((text) => wrapped(text, (meta.text_width * (width - 20) - 12) / 6.3));
      rows.push(trace.text);
    }
    xaxis.ticktext = xaxis.ticktext.map((text) => wrapped(text, (meta.text_width * width) / 7).split("<br>")[0]);
  }
  for (const axis of [xaxis, layout.xaxis2]) if (axis?.ticktext && axis.tickangle === 0) thinOutTicks(axis, width);
  if (yaxis?.ticktext) rows.push((yaxis.ticktext = yaxis.ticktext.map((text) => wrapped(text, width / 16))));
  if (width < NARROW) {
    if (width < 400) fitBands(layout, width);
    for (const remark of layout.annotations?.filter(({ name }) => name === "remark") ?? []) {
      remark.text = wrapped(remark.text.replaceAll("<br>", " "), Math.min(46, (width - 80) / 7.4));
    }
    if (xaxis?.title?.text) xaxis.title.text = wrapped(xaxis.title.text, (width - (yaxis?.ticktext ? 150 : 70)) / 6.4);
    const below = { yref: "container", y: 0, yanchor: "bottom", xref: "container", x: 0, xanchor: "left" };
    layout.legend = { ...layout.legend, ...below };
  }
  if (layout.legend?.yref === "container") {
    const entries = data.filter(({ showlegend, name }) => showlegend && name);
    for (const entry of entries) entry.name = wrapped(entry.name, (width - 60) / 7.2);
    layout.height += legendHeight(entries.map(({ name }) => name), width);
  }
  for (const texts of rows.filter((texts) => texts.some((text) => lines(text) > 1))) {
    layout.height = Math.max(layout.height, 140 + texts.length * (6 + LINE_HEIGHT * Math.max(...texts.map(lines))));
  }
  return { data, layout };
}

// The fields of a float. The sign's label stands upright, and that of the exponent must keep clear of it.
function fitBands({ annotations = [], xaxis }, width) {
  const bands = annotations.filter(({ name }) => name === "band");
  if (!bands.length || !xaxis.tickvals) return;
  for (const { font } of bands) font.size = 9;
  const [sign, next] = bands;
  if (sign.textangle) next.xshift = Math.max(0, 30 - ((sign.x - next.x) * (width - 90)) / xaxis.range[0]);
  xaxis.tickvals = xaxis.tickvals.filter((_, at, all) => at % 2 === 0 || at === all.length - 1);
}

function thinOutTicks(axis, width) {
  const [left, right] = axis.domain ?? [0, 1];
  const needed = axis.ticktext.length * Math.max(...axis.ticktext.map(({ length }) => 7 * length + 6));
  const step = Math.ceil(needed / ((width - 80) * (right - left)));
  for (const key of ["tickvals", "ticktext"]) axis[key] = axis[key].filter((_, at) => at % step === 0);
}

// A legend too wide for one row is set in columns, each as wide as its widest entry.
function legendHeight(names, width) {
  const widths = names.map((name) => 50 + 7 * name.length);
  const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
  const columns = sum(widths) < width ? names.length : Math.max(Math.floor(width / Math.max(...widths)), 1);
  return names.length && 20 * Math.ceil(sum(names.map(lines)) / columns);
}

function lines(text) {
  return text.split("<br>").length;
}

// Breaks plotly's markup between phrases or else words where it can, and never within a tag or an entity.
function wrapped(text, columns) {
  const parts = String(text).trimEnd().match(/<[^>]*>|&#?\w+;| · |; |./gsu) ?? [];
  const shown = (from, to) => parts.slice(from, to).reduce((sum, part) => sum + widthOf(part), 0);
  for (let start = 0, at = 0; at < parts.length; at++) {
    if (parts[at] === "<br>") start = at + 1;
    else if (shown(start, at + 1) > Math.max(columns, 8)) {
      const gaps = [" · ", "; ", " ", "&lt;", "_", "-"].map((gap) => parts.lastIndexOf(gap, at));
      const gap = gaps.find((gap) => gap > start && shown(start, gap) > columns / 5);
      at = gap ?? at;
      parts.splice(at, Number(parts[at].includes(" ") && widthOf(parts[at]) > 0), "<br>");
      start = at + 1;
    }
  }
  return parts.join("") + (/ $/.test(text) ? " " : "");
}

function widthOf(part) {
  return part.startsWith("<") ? 0 : part.startsWith("&") ? 1 : part.length;
}
