// The rater's page: its buttons and keyboard shortcuts.

import { renderEnding } from "./ending.js";
import { updateLatestEpisode } from "./latest_episode.js";
import * as outbox from "./outbox.js";
import { Player } from "./player.js";
import { bindControls } from "./player_controls.js";
import { $, getAnswerText, renderState, setAdviceVisible, showFeedback, showNotice } from "./rating_view.js";
import { Session } from "./session.js";

const ANSWERS_BY_KEY = { ArrowLeft: "left", ArrowRight: "right", ArrowUp: "tie", ArrowDown: "cant_tell" };
const MIN_VIEWING_SECONDS = 0.3; // an earlier key press was meant for the previous pair
const SMALL_SCREEN = matchMedia("(max-width: 660px), (max-height: 500px)");

const player = new Player($("stage"), Number($("stage").dataset.rate));
const playerShortcuts = bindControls(player);
const session = new Session(render);
let showingFeedback = false; // a practice pair stays visible beside its feedback
let reportedJudgment = null;

function render() {
  const { state } = session;
  if (state.lesson && player.current) {
    showingFeedback = true;
    showFeedback(state.lesson);
  }
  delete state.lesson;
  if (showingFeedback) return;
  player.update(session.visiblePairs);
  renderState(state, session.visiblePairs[0]);
  renderEnding(state);
  updateLatestEpisode(state);
}

function buildJudgment(answer) {
  const { id, attempt } = player.current.pair;
  return { pair: id, attempt, answer, seconds: player.elapsedSeconds };
}

// Returns why the current pair cannot be answered yet, if it cannot.
function findObstacle() {
  if (session.isPending(player.current.pair)) return "Your last answer is still being saved.";
  if (player.elapsedSeconds === null) return player.current.blocked ? "Press Play first, to see the clips." : "The clips are still loading.";
  if (player.elapsedSeconds < MIN_VIEWING_SECONDS) return "Not counted: this pair has only just started.";
}

function submitAnswer(answer) {
  if (showingFeedback || !player.current) return;
  const obstacle = findObstacle();
  if (obstacle) return showNotice(obstacle, true);
  const button = document.querySelector(`[data-answer=${answer}]`);
  button.classList.add("pressed");
  setTimeout(() => button.classList.remove("pressed"), 150);
  session.submitAnswer(buildJudgment(answer), `Saved: ${getAnswerText(answer)}`);
  if (SMALL_SCREEN.matches) setAdviceVisible(false);
}

function undoAnswer() {
  if (session.state && !showingFeedback) session.undo();
}

function openReportDialog() {
  if (showingFeedback || !player.current || session.isPending(player.current.pair)) return;
  reportedJudgment = buildJudgment("cant_tell"); // now, since the pair could change behind the dialog
  $("report-note").value = "";
  $("report-dialog").showModal();
}

function onSingleClick(button, action) {
  button?.addEventListener("click", (event) => event.detail > 1 || action());
}

for (const button of document.querySelectorAll("[data-answer]")) {
  onSingleClick(button, () => submitAnswer(button.dataset.answer));
}
$("undo").addEventListener("click", undoAnswer);
$("show-advice")?.addEventListener("click", () => setAdviceVisible($("advice").hidden));
onSingleClick($("report"), openReportDialog);
onSingleClick($("send-report"), () => session.submitAnswer({ ...reportedJudgment, report: $("report-note").value }, "Reported. Thank you"));
onSingleClick($("next"), () => {
  showingFeedback = false;
  showFeedback(null);
  render();
});
onSingleClick($("agree"), () => session.submitAction("consent", { version: session.state.version }));
onSingleClick($("decline"), () => session.submitAction("decline", { declined: true }));
onSingleClick($("reconsider"), () => session.submitAction("decline", { declined: false }));
onSingleClick($("begin"), () => session.submitAction("begin", {}).then(() => $("comparing").focus()));
onSingleClick($("show-instructions"), () => $("instructions").showModal());
onSingleClick($("finish"), () => $("confirm").showModal());
onSingleClick($("confirm-finish"), () => session.submitAction("finish", {}));
onSingleClick($("dismiss"), async () => {
  if (!(await session.submitAction("dismiss", {}))) session.setState({ ...session.state, phase: "closed", dismissed: true });
});

$("more").addEventListener("submit", (event) => {
  event.preventDefault();
  const labels = Math.max(session.state.labels, session.state.total_labels) + $("more-labels").valueAsNumber;
  session.submitAction("more", { labels });
});

// Space and Enter activate the focused button, so a pointer must not leave the focus on one.
document.addEventListener("mousedown", (event) => {
  if (!event.target.closest("button") || event.target.closest("dialog")) return;
  event.preventDefault();
  document.activeElement.blur();
});

document.addEventListener("keydown", (event) => {
  if (event.repeat && ["Enter", " "].includes(event.key)) event.preventDefault(); // auto-repeat would click repeatedly
  const scrubbing = event.target === $("scrub") && event.key in ANSWERS_BY_KEY;
  if (document.querySelector("dialog[open]") || event.altKey || scrubbing || event.target === $("more-labels")) return;
  const key = event.key.toLowerCase();
  const focusedButton = event.target.closest("button");
  if (key === " " && focusedButton) return;
  const shortcutsEnabled = !event.ctrlKey && !event.metaKey && !$("comparing").hidden;
  let action = ["z", "backspace"].includes(key) ? undoAnswer : undefined;
  if (shortcutsEnabled) action ??= event.key in ANSWERS_BY_KEY ? () => submitAnswer(ANSWERS_BY_KEY[event.key]) : { ...playerShortcuts, b: openReportDialog }[key];
  if (!action) return;
  event.preventDefault();
  if (focusedButton?.matches("[data-answer], #undo")) focusedButton.blur(); // so that Space pauses again
  if (!event.repeat || ",.".includes(key)) action();
});

window.addEventListener("beforeunload", (event) => session.actionCount > outbox.listAnswers().length && event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || session.poll());

for (const answer of outbox.listAnswers()) await session.submitAnswer(answer, "Saved: your answer from before");
session.poll();
