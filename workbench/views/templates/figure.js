// Draws a figure to fit its element, in reports, exported notebooks and widgets alike.
//
// Plotly neither wraps text nor rearranges subplots, so on a narrow screen they would overlap or be cut.

const NARROW = 620;
const LINE_HEIGHT = 16;

async function drawFigure(plotly, host, figure, config) {
  const width = host.clientWidth;
  const isTooNarrow = width < NARROW && figure.layout.meta?.charts > 1;
  const parts = (isTooNarrow ? oneBelowAnother(figure) : [figure]).map((part) => fitted(part, width));
  while (host.children.length < parts.length) host.append(document.createElement("div"));
  eraseFigure(plotly, host, parts.length);
  await Promise.all(parts.map(({ data, layout }, at) => plotly.react(host.children[at], data, layout, config)));
}

function eraseFigure(plotly, host, kept = 0) {
  for (const plot of [...host.children].slice(kept)) {
    plotly.purge(plot);
    plot.remove();
  }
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
    title.text = wrapped(title.text, (width - 20) / 7.6);
    if (lines(title.text) > 1) {
      const more = 18 * (lines(title.text) - 1);
      Object.assign(title, { yref: "container", yanchor: "top", y: 1 - 24 / (layout.height += more) });
      layout.margin = { ...layout.margin, t: (layout.margin?.t ?? 66) + more };
    }
  }
  const rows = [];
  if (meta?.text_width) {
    for (const trace of data.filter(({ mode }) => mode === "text")) {
      trace.text = trace.text.map((text) => wrapped(text, (meta.text_width * (width - 20) - 12) / 6.3));
      rows.push(trace.text);
    }
    xaxis.ticktext = xaxis.ticktext.map((text) => wrapped(text, (meta.text_width * width) / 7).split("<br>")[0]);
  } else if (xaxis?.ticktext && xaxis.tickangle === 0) {
    const room = (width - 80) * (xaxis.domain?.[1] ?? 1);
    const step = Math.ceil(xaxis.ticktext.length * Math.max(...xaxis.ticktext.map(({ length }) => 7 * length + 6)) / room);
    for (const key of ["tickvals", "ticktext"]) xaxis[key] = xaxis[key].filter((_, at) => at % step === 0);
  }
  if (width < NARROW) {
    for (const { name, font } of layout.annotations ?? []) if (name === "band" && width < 400) font.size = 9;
    if (yaxis?.ticktext) rows.push((yaxis.ticktext = yaxis.ticktext.map((text) => wrapped(text, width / 16))));
    if (xaxis?.title?.text) xaxis.title.text = wrapped(xaxis.title.text, (width - (yaxis?.ticktext ? 150 : 70)) / 6.4);
    layout.legend = { ...layout.legend, yref: "container", y: 0, yanchor: "bottom", xref: "container", x: 0, xanchor: "left" };
    if (data.some(({ showlegend }) => showlegend)) layout.height += 40;
  }
  for (const texts of rows.filter((texts) => texts.some((text) => lines(text) > 1))) {
    layout.height = Math.max(layout.height, 140 + texts.length * (6 + LINE_HEIGHT * Math.max(...texts.map(lines))));
  }
  return { data, layout };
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
      const gaps = [" · ", "; ", " ", "_"].map((gap) => parts.lastIndexOf(gap, at));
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
