// Defines <wb-figure data-figure="…">, which draws a plotly figure with `drawFigure` of figure.js.
//
// An HTML widget replaces the element on each update, so the drawing lives one level up, in the widget's
// own node. States that arrive faster than they can be drawn are dropped, and the page stays free for Stop.

const REST_PER_WORK = 4;
const LONGEST_REST_MS = 500;

class Painter {
  #host;
  #library;
  #canvas = document.createElement("div");
  #sizes = new ResizeObserver(([{ contentRect }]) => {
    this.#wasShownInLastFrame = contentRect.width > 0;
    this.#schedule();
  });
  #wasShownInLastFrame = false;
  #json = "";
  #drawn = {};
  #timer = null;
  #restUntil = 0;

  constructor(host, library) {
    this.#host = host;
    this.#library = library;
    host.append(this.#canvas);
    this.#sizes.observe(host);
  }

  show(json) {
    this.#json = json;
    this.#schedule();
  }

  async dispose() {
    clearTimeout(this.#timer);
    this.#sizes.disconnect();
    this.#wasShownInLastFrame = false;
    this.#canvas.remove();
    eraseFigure((await this.#library).plotly, this.#canvas);
  }

  #schedule() {
    this.#timer ??= setTimeout(() => this.#draw(), this.#restUntil - performance.now());
  }

  async #draw() {
    const { plotly, config } = await this.#library;
    this.#timer = null;
    const [json, width, started] = [this.#json, this.#host.clientWidth, performance.now()];
    // JupyterLab hides the page for less than a frame to change its theme, and no observer is told of that.
    if (!width && this.#wasShownInLastFrame) requestAnimationFrame(() => this.#schedule());
    if (!width || (json === this.#drawn.json && width === this.#drawn.width)) return;
    this.#drawn = { json, width };
    await drawFigure(plotly, this.#canvas, JSON.parse(json), config);
    const now = performance.now();
    this.#restUntil = now + Math.min(REST_PER_WORK * (now - started), LONGEST_REST_MS);
  }
}

async function loadLibrary(model) {
  const source = ["const module = { exports: {} };\n", model.get("plotly_js"), "\nexport default module.exports;"];
  const url = URL.createObjectURL(new Blob(source, { type: "text/javascript" }));
  const { default: plotly } = await import(url);
  URL.revokeObjectURL(url);
  return { plotly, config: model.get("plotly_config") };
}

// See pacing.py.
async function returnReceipts(model) {
  const channel = await model.widget_manager.get_model(model.get("receipt_channel_id"));
  channel.on("msg:custom", (receipt) => channel.send(receipt));
  channel.send({}); // a page that has just loaded returns none of the earlier ones
}

function initialize({ model }) {
  returnReceipts(model);
  if (customElements.get("wb-figure")) return;
  const library = loadLibrary(model);
  const painters = new WeakMap();

  class FigureElement extends HTMLElement {
    #host;

    connectedCallback() {
      this.#host = this.closest(".widget-html");
      if (!painters.has(this.#host)) painters.set(this.#host, new Painter(this.#host, library));
      painters.get(this.#host).show(this.dataset.figure);
    }

    disconnectedCallback() {
      if (this.#host.isConnected) return;
      painters.get(this.#host)?.dispose();
      painters.delete(this.#host);
    }
  }
  customElements.define("wb-figure", FigureElement);
}

export default { initialize };
