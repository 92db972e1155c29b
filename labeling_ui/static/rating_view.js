// Renders the rater's state.

export const $ = (id) => document.getElementById(id);

export const IS_GUEST = document.querySelector("main").dataset.role === "guest";
export const RESUME_COMMAND = document.querySelector("main").dataset.resume;
export const ENDING_PHASES = ["done", "full", "declined", "failed"];

// Title, text, and whether to show the spinner.
const WAITING_SCREENS = {
  starting: ["Getting ready", "The agent is making its first attempts. The first pair will play in a few seconds.", true],
  rendering: ["Filming the next pair", "It will play as soon as both clips are ready.", true],
  practising: ["The agent is practising", "It is catching up with the answers so far, so that the next pair shows something new. This page will continue by itself.", true],
  others: ["Other raters have the open pairs", "If another comes up, it will play here. Please keep this page open.", true],
  paused: ["The study is paused", "Your answers are saved. This page will carry on when the study does, and your link will still work later.", true],
  away: ["Still there?", "Your pairs went to other raters while you were away. Press a key, or touch the screen, to go on.", false],
  done: ["You have finished. Thank you!", "There is nothing more to compare, and all your answers are saved.", false],
  full: ["This study has all the answers that it needs", "There is nothing left to compare. Thank you for your interest.", false],
  refused: ["This link no longer works", "Ask the researcher for a new one. The answers that you gave are saved.", false],
  declined: ["You have not agreed", "You will not be shown any clips.", false],
  failed: ["The study has ended for you", "Too many of your answers to the attention checks were wrong. Thank you for your time.", false],
  excluded: ["Your own answers are excluded", "Include them again on the study page, to go on comparing.", false],
  finishing: ["That was the last pair. Thank you!", "The agent is finishing its training. The result will appear here.", true],
  renderingResult: ["Training has finished", "Filming the result.", true],
  stopped: ["Training is not running", `Your answers are saved. This page will carry on when you run this in a terminal: ${RESUME_COMMAND}`, false],
  closed: ["All done", "Your answers and the agent are saved. You can close this tab.", false],
};

// A run that labels a dataset has no agent.
const DATASET_SCREENS = {
  starting: ["Getting ready", "The recordings are being read. The first pair will play in a few seconds.", true],
  practising: ["Choosing the next pair", "The answers so far decide which clips come next. This page will continue by itself.", true],
  finishing: ["That was the last pair. Thank you!", "The reward is being fitted. The result will appear here.", true],
  closed: ["All done", "Your answers and the reward are saved. You can close this tab.", false],
};
if (document.querySelector("main").dataset.hasAgent === "false") Object.assign(WAITING_SCREENS, DATASET_SCREENS);

export function showNotice(text, pending = false) {
  $("notice").textContent = text;
  $("notice").classList.toggle("pending", pending);
}

// The button's label, which names the top or bottom clip on a phone.
export function getAnswerText(answer) {
  return [...document.querySelectorAll(`[data-answer=${answer}] span`)].filter((span) => getComputedStyle(span).display !== "none").map((span) => span.textContent).join(" ").toLowerCase();
}

export function setAdviceVisible(visible) {
  if (!$("advice")) return;
  $("advice").hidden = !visible;
  $("show-advice").setAttribute("aria-expanded", visible);
}

export function showFeedback(feedback) {
  $("feedback").hidden = !feedback;
  $("answers").hidden = $("report").hidden = Boolean(feedback);
  if (!feedback) return;
  $("verdict").textContent = `${feedback.right ? "Yes" : "Not quite"}: ${getAnswerText(feedback.answer)}.`;
  $("feedback-note").textContent = feedback.note;
  $("next").focus();
}

// Returns whether the text changed. Rewriting the same text would make a screen reader repeat it.
export function setText(id, text) {
  if ($(id).textContent === text) return false;
  $(id).textContent = text;
  return true;
}

function describePair({ id, practice, ends }) {
  const earlyEnds = Object.keys(ends).filter((side) => ends[side] !== null).map((side) => ` The ${side} clip ends early.`);
  return `${practice ? "Practice pair" : "Pair"} ${id} is playing.${earlyEnds.join("")}`;
}

// `pair` is the one on screen, if any.
export function renderState(state, pair) {
  const phase = state.phase === "finished" && !state.result ? "renderingResult" : state.phase;
  const progress = Math.min(1, state.steps / state.total_steps);
  const [count, total] = "answers" in state ? [state.answers, state.quota] : [state.labels, state.total_labels];
  $("labels").hidden = !total;
  $("labels").value = total ? count / total : 0;
  setText("labels-text", total ? `${count} / ${total}` : `${count}`);
  $("steps").value = progress;
  setText("steps-text", `${Math.floor(100 * progress)}%`);

  $("practice").hidden = !pair?.practice;
  setText("announcement", pair ? describePair(pair) : "");
  $("onboarding").hidden = !["consent", "instructions"].includes(phase);
  $("consent-choice").hidden = phase !== "consent";
  $("begin").hidden = phase !== "instructions";
  if (!$("onboarding").hidden) {
    const titleChanged = setText("onboarding-title", phase === "consent" ? "Before you take part" : "Instructions");
    if (setText("onboarding-text", state.text) || titleChanged) $("onboarding-title").focus();
  }
  if (phase === "instructions") {
    setText("instructions-text", state.text);
    $("show-instructions").hidden = false;
  }

  document.body.dataset.phase = phase;
  $("comparing").hidden = phase !== "comparing";
  $("finished").hidden = phase !== "finished";
  $("waiting").hidden = !(phase in WAITING_SCREENS);
  if (phase in WAITING_SCREENS && $("waiting-title").textContent !== WAITING_SCREENS[phase][0]) {
    const [title, text, hasSpinner] = WAITING_SCREENS[phase];
    $("waiting-title").textContent = title;
    $("waiting-text").textContent = text;
    $("spinner").hidden = !hasSpinner;
  }
  if (state.result && $("result").getAttribute("src") !== state.result) $("result").src = state.result;
  $("undo").hidden = !(state.undo || state.can_unfinish || pair) || Boolean(state.dismissed);
  $("undo").setAttribute("aria-disabled", !(state.undo || state.can_unfinish));
  setText("undo-text", state.can_unfinish ? "Undo Finish" : "Undo");
  $("finish").hidden = !(state.labels > 0 && state.labels < state.total_labels);
  $("report").hidden = phase !== "comparing";
}

setAdviceVisible(!matchMedia("(max-height: 500px)").matches);
