// A guest's last screen: their code, and the way back to Prolific or another platform.

import { $, ENDING_PHASES, setText } from "./rating_view.js";

const REDIRECT_DELAY_MS = 2000;
let redirectTimer = null;

function getInstruction({ phase, code, return_url: url, from_prolific: fromProlific }) {
  if (url) return phase === "declined" ? "" : "You will be taken back in a moment.";
  if (code || !fromProlific) return "";
  if (phase !== "done") return "Please return your submission on Prolific, with “Stop without completing”.";
  return "The researcher has not set a completion code yet. It will appear here when they do. Please send them a message on Prolific.";
}

export function renderEnding(state) {
  const ending = ENDING_PHASES.includes(state.phase) ? state : {};
  $("completion").hidden = !state.code;
  setText("code", state.code ?? "");
  setText("ending-text", getInstruction(ending));
  $("reconsider").hidden = ending.phase !== "declined";
  $("return").hidden = !ending.return_url;
  if (!ending.return_url) return;
  $("return").href = ending.return_url;
  setText("return", ending.from_prolific ? "Return to Prolific" : "Continue");
  // Only once, so that Back shows the code. Not after declining, which may have been a slip.
  if (ending.phase === "declined" || history.state?.redirected) return;
  redirectTimer ??= setTimeout(() => {
    history.replaceState({ redirected: true }, "");
    location.assign(ending.return_url);
  }, REDIRECT_DELAY_MS);
}
