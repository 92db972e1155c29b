// The researcher's preview of the latest checkpoint: beside the progress, and large while waiting.

import { $, IS_GUEST, setText } from "./rating_view.js";

const INTERVAL_MS = 5000;
const REDUCED_MOTION = matchMedia("(prefers-reduced-motion: reduce)");
let lastRequestTime = -Infinity;
let episode = null;

function playIf(video, shouldPlay) {
  if (!shouldPlay) return video.pause();
  if (video.getAttribute("src") !== episode.url) video.src = episode.url;
  else if (video.controls) return; // the viewer may have paused it
  if (video.paused && !REDUCED_MOTION.matches) video.play().catch(() => {});
}

async function fetchEpisode() {
  lastRequestTime = performance.now();
  const response = await fetch("latest").catch(() => null);
  if (response?.status === 200) episode = await response.json();
}

export function updateLatestEpisode({ phase, steps }) {
  if (IS_GUEST) return;
  const isTraining = ["comparing", "practising", "rendering", "others", "finishing"].includes(phase);
  if (isTraining && steps && !document.hidden && performance.now() - lastRequestTime > INTERVAL_MS) fetchEpisode();
  const isShown = Boolean(episode) && isTraining;
  const isLarge = isShown && ["practising", "finishing"].includes(phase);
  $("latest").hidden = !isShown;
  if (isLarge && $("waiting-episode").hidden) $("waiting-video").removeAttribute("src"); // starts it again
  $("waiting-episode").hidden = !isLarge;
  playIf($("latest-video"), isShown && !isLarge);
  playIf($("waiting-video"), isLarge);
  if (episode) for (const id of ["waiting-caption", "latest-title"]) setText(id, `The agent after ${episode.step.toLocaleString("en")} steps`);
}

$("latest")?.addEventListener("click", () => {
  $("latest-large").src = episode.url;
  $("latest-dialog").showModal();
  $("latest-large").play().catch(() => {});
});
$("latest-dialog")?.addEventListener("close", () => $("latest-large").pause());
