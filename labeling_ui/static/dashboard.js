// The dashboard's pages: polling, and forms and controls that act without navigation.

import { loadLibrary, redrawCharts, renderCharts } from "./charts.js";
import { fetchLive, refreshPage, showError, startPolling } from "./live_updates.js";
import "./video_viewer.js";
import { bindViewControls, getView } from "./view.js";

const STATUS_INTERVAL_MS = 2000;
const CHARTS_INTERVAL_MS = 5000;
const DATA_PARAMETERS = ["run", "metric", "axis", "seeds"]; // the others only change how charts are drawn
const chartsUrl = document.querySelector("[data-charts]").dataset.charts;
let lastUpdate = { time: -Infinity };

async function updateCharts(force) {
  const { version, ended } = document.getElementById("status").dataset;
  const isThrottled = !ended && performance.now() - lastUpdate.time < CHARTS_INTERVAL_MS;
  if (!force && (version === lastUpdate.version || isThrottled)) return;
  const update = (lastUpdate = { version, time: performance.now() });
  const url = `${chartsUrl}?${new URLSearchParams([...getView()].filter(([name]) => DATA_PARAMETERS.includes(name)))}`;
  if (getView().has("run")) loadLibrary().catch(() => {}); // while the server reads the metrics; a card reports a failure
  try {
    const sections = await (await fetchLive(url)).json();
    if (update === lastUpdate) renderCharts(sections, url);
  } catch (error) {
    lastUpdate.version = null;
    showError(error.message);
  }
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.matches(".async")) return;
  event.preventDefault();
  const { confirmation } = submitter.dataset;
  if (confirmation && !confirm(confirmation)) return;
  const request = { method: "POST", body: new FormData(form, submitter), redirect: "manual" };
  await fetchLive(form.action, request).then(() => showError(""), (error) => showError(error.message));
  await refreshPage(form);
  updateCharts(true);
});

bindViewControls((control) => {
  if (control.name === "smoothing") return redrawCharts();
  showError("");
  refreshPage(control);
  if (DATA_PARAMETERS.includes(control.name)) updateCharts(true);
});

updateCharts(true);
startPolling(STATUS_INTERVAL_MS, () => updateCharts(false));
