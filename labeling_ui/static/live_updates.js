// Updates the elements marked data-live by fetching the page again.

import { isPointerPressed, morph } from "./morph.js";

const DISCONNECTED_MESSAGE = "This page is no longer live: rlhf has ended, or cannot be reached. It will reconnect to “rlhf serve”, which shows every run at any time.";
const forcedIds = new Set(); // until a response has been applied
let latestRequestId = 0;

export function showError(text) {
  Object.assign(document.getElementById("error"), { textContent: text, hidden: !text });
  document.body.classList.toggle("disconnected", text === DISCONNECTED_MESSAGE);
}

const isDisconnected = () => document.body.classList.contains("disconnected");

export async function fetchLive(url, options = {}) {
  const response = await fetch(url, { ...options, headers: { "X-Live": "1" } }).catch(() => null);
  if (!response) throw new Error(DISCONNECTED_MESSAGE);
  if (response.ok || response.type === "opaqueredirect") return response;
  throw new Error((await parseHtml(response)).querySelector("main p:not([hidden])")?.textContent ?? DISCONNECTED_MESSAGE);
}

async function parseHtml(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// The live elements that `control` is in or controls are updated even if they are in use.
export async function refreshPage(control = null) {
  const requestId = ++latestRequestId;
  forcedIds.add(control?.closest("[data-live]")?.id).add(control?.getAttribute("aria-controls"));
  try {
    const page = await parseHtml(await fetchLive(location.href));
    if (requestId !== latestRequestId) return;
    for (const next of page.querySelectorAll("[data-live]")) {
      const isForced = forcedIds.delete(next.id);
      if (isForced || !isPointerPressed()) morph(document.getElementById(next.id), next, isForced);
    }
    if (isDisconnected()) showError("");
  } catch (error) {
    showError(error.message);
  }
}

export function startPolling(intervalMs, onRefresh = () => {}) {
  setTimeout(async () => {
    if (!document.hidden) await refreshPage().then(onRefresh);
    startPolling(intervalMs, onRefresh);
  }, isDisconnected() ? 3 * intervalMs : intervalMs);
}
