// The charts' cards. Each is drawn by Plotly when it is in view.

import { buildFigure, buildImageFigure } from "./figure.js";
import { showError } from "./live_updates.js";
import { isPointerPressed } from "./morph.js";
import { getView, setViewValues, toggleViewValue } from "./view.js";

const IS_TOUCH = matchMedia("(pointer: coarse)").matches; // where a drag must scroll the page
const cards = new Map(); // by chart id
let libraryPromise = null;

export function loadLibrary() {
  return (libraryPromise ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: document.querySelector("[data-library]").dataset.library });
    script.addEventListener("load", () => resolve(window.Plotly));
    script.addEventListener("error", () => {
      libraryPromise = null;
      reject(new Error("The chart library could not be loaded."));
    });
    document.head.append(script);
  }));
}

class ChartCard {
  constructor(id, alwaysHasLegend) {
    Object.assign(this, { id, alwaysHasLegend, canDrag: !IS_TOUCH, isVisible: false, drawnState: null, readout: null });
    this.element = document.importNode(document.getElementById("chart-template").content.firstElementChild, true);
    this.plot = this.element.querySelector(".plot");
    this.buttons = Object.fromEntries([...this.element.querySelectorAll("[data-action]")].map((button) => [button.dataset.action, button]));
    this.buttons.zoom.hidden = !IS_TOUCH;
    const actions = {
      log: () => (toggleViewValue("log", id, !this.options.isLog), this.storeRanges({})),
      zoom: () => (this.canDrag = !this.canDrag),
      reset: () => this.storeRanges({}),
      image: () => this.downloadImage(),
    };
    for (const [name, action] of Object.entries(actions)) this.buttons[name].addEventListener("click", () => (action(), this.draw()));
    new IntersectionObserver((entries) => (this.isVisible = entries.at(-1).isIntersecting) && this.draw(), { rootMargin: "100px" }).observe(this.element);
  }

  setChart(chart, url) {
    this.chart = chart;
    this.element.setAttribute("aria-label", chart.title);
    this.plot.setAttribute("aria-label", `${chart.title}, against ${chart.x_title}`);
    for (const [selector, text] of [["h2", chart.title], [".hint", chart.hint]]) {
      if (this.element.querySelector(selector).textContent !== text) this.element.querySelector(selector).textContent = text;
    }
    this.buttons.csv.href = `${url}&csv=${encodeURIComponent(this.id)}`;
    this.buttons.log.hidden = chart.kind !== "lines";
  }

  // The URL has a `zoom` of ID_X0_X1_Y0_Y1 for each zoomed chart, with blanks for a whole axis.
  get options() {
    const view = getView();
    const bounds = view.getAll("zoom").find((value) => this.isOwnZoom(value))?.split("_").slice(-4).map(parseFloat) ?? [];
    const [x, y] = [bounds.slice(0, 2), bounds.slice(2)].map((range) => (range.length && range.every(Number.isFinite) ? range : undefined));
    return {
      smoothing: Math.min(Math.max(Number(view.get("smoothing")) || 0, 0), 0.99),
      hiddenKeys: view.getAll("hide"),
      isLog: view.getAll("log").includes(this.id),
      ranges: { x, y },
      hasLegend: this.alwaysHasLegend || this.chart.lines.length > 1,
      canDrag: this.canDrag,
      textColor: getComputedStyle(this.plot).color,
      backgroundColor: getComputedStyle(this.element).backgroundColor,
    };
  }

  isOwnZoom(value) {
    return value.split("_").slice(0, -4).join("_") === this.id;
  }

  storeRanges({ x, y }) {
    const bounds = [x, y].flatMap((range) => range?.map((value) => Number(value.toPrecision(6))) ?? ["", ""]);
    setViewValues("zoom", [...getView().getAll("zoom").filter((value) => !this.isOwnZoom(value)), ...(x || y ? [[this.id, ...bounds].join("_")] : [])]);
  }

  async draw() {
    if (!this.isVisible) return;
    const Plotly = await loadLibrary().catch((error) => showError(error.message));
    const { chart, options } = this;
    const state = JSON.stringify([chart, options]);
    if (!Plotly || state === this.drawnState || !this.element.isConnected) return;
    if (this.drawnState && isPointerPressed()) return setTimeout(() => this.draw(), 200); // it would cancel a drag
    const isNew = !this.drawnState;
    this.drawnState = state;
    this.buttons.log.setAttribute("aria-pressed", options.isLog);
    this.buttons.zoom.setAttribute("aria-pressed", options.canDrag);
    this.buttons.reset.hidden = !(options.ranges.x || options.ranges.y);
    const readout = this.plot.querySelector(".hoverlayer > *") && this.readout;
    await Plotly.react(this.plot, buildFigure(chart, options));
    if (isNew) this.bindEvents();
    if (readout) Plotly.Fx.hover(this.plot, readout);
  }

  bindEvents() {
    const { plot } = this;
    plot.on("plotly_hover", ({ xvals, yvals }) => (this.readout = { xval: xvals?.[0], yval: yvals?.[0] }));
    plot.on("plotly_relayout", () => {
      const [x, y] = [plot.layout.xaxis, plot.layout.yaxis].map((axis) => (axis.autorange ? undefined : axis.range));
      this.storeRanges({ x, y });
      this.draw();
    });
    plot.on("plotly_restyle", () => {
      for (const { meta, visible } of plot.data) if (getView().getAll("hide").includes(meta) === (visible === true)) toggleViewValue("hide", meta, visible !== true);
      redrawCharts();
    });
  }

  async downloadImage() {
    const options = { format: "png", filename: this.id, width: 900, height: 540, scale: 2 };
    await (await loadLibrary()).downloadImage(buildImageFigure(this.chart, this.options), options);
  }

  remove() {
    if (this.drawnState) window.Plotly.purge(this.plot);
    this.element.remove();
  }
}

export function redrawCharts() {
  for (const card of cards.values()) card.draw();
}

// `sections` maps the id of a container element to its charts, which were fetched from `url`.
export function renderCharts(sections, url) {
  const ids = Object.values(sections).flat().map((chart) => chart.id);
  for (const [id, card] of cards) if (!ids.includes(id) && cards.delete(id)) card.remove();
  for (const [containerId, charts] of Object.entries(sections)) {
    const container = document.getElementById(containerId);
    for (const [index, chart] of charts.entries()) {
      if (!cards.has(chart.id)) cards.set(chart.id, new ChartCard(chart.id, containerId === "overlay"));
      const card = cards.get(chart.id);
      card.setChart(chart, url);
      if (container.children[index] !== card.element) container.insertBefore(card.element, container.children[index] ?? null);
    }
  }
  redrawCharts();
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawCharts);
