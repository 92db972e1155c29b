// Pause, scrubbing and speed.

import { $, setText } from "./rating_view.js";

const SEEK_STEP = 0.04; // fraction of the clip, per key press
const RATE_TEXTS = { 1: "1×", 0.5: "½×", 0.25: "¼×" };

// Binds the controls to `player`, and returns their actions by shortcut key.
export function bindControls(player) {
  const scrub = $("scrub");
  const shortcuts = {
    p: () => player.current?.setPaused(!player.current.paused),
    s: () => player.selectNextRate(),
    ",": () => player.current?.seek(player.current.position - SEEK_STEP),
    ".": () => player.current?.seek(player.current.position + SEEK_STEP),
  };
  shortcuts[" "] = shortcuts.p;
  for (const id of ["pause", "start"]) $(id).addEventListener("click", shortcuts.p);
  $("speed").addEventListener("click", shortcuts.s);
  scrub.addEventListener("input", () => player.current?.seek(scrub.valueAsNumber / 100));
  scrub.addEventListener("pointerup", () => scrub.blur()); // so that the arrow keys answer again

  function syncControls() {
    const { position = 0, paused = false, blocked = false } = player.current ?? {};
    player.current?.updateFrame();
    if (paused || document.activeElement !== scrub) scrub.value = 100 * position; // a screen reader would read every change
    if ($("start").hidden === blocked) $("start").hidden = !blocked;
    setText("pause-text", paused || blocked ? "Play" : "Pause");
    setText("speed-text", RATE_TEXTS[player.getRate()] ?? `${player.getRate()}×`);
    requestAnimationFrame(syncControls);
  }
  syncControls();
  return shortcuts;
}
