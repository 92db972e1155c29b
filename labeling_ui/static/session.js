// The rater's state: polling, and actions that are sent in order while the page moves on.

import { ClientError, postJson } from "./api.js";
import * as outbox from "./outbox.js";
import { getPairKey } from "./player.js";
import { isAway } from "./presence.js";
import { ENDING_PHASES, IS_GUEST, RESUME_COMMAND, showNotice } from "./rating_view.js";

export class Session {
  // `render` is called after each change of the state or of the pending answers.
  constructor(render) {
    Object.assign(this, { render, state: null, queue: Promise.resolve(), actionCount: 0, offline: false, pollTimer: null });
    this.pendingPairs = new Set();
  }

  isPending(pair) {
    return this.pendingPairs.has(getPairKey(pair));
  }

  // The queue without the answered pairs. The last stays, and so does practice, for its feedback.
  get visiblePairs() {
    const remaining = this.state.pairs.filter((pair) => pair.practice || !this.isPending(pair));
    return remaining.length ? remaining : this.state.pairs.slice(-1);
  }

  setState(state) {
    if (state.phase === "finished" && this.state?.phase !== "finished") showNotice("");
    this.state = state;
    this.render();
  }

  // Runs `action` after all earlier ones, so that it sees their resulting state.
  enqueue(action) {
    this.actionCount += 1;
    const result = this.queue.then(action).finally(() => {
      this.actionCount -= 1;
      this.schedulePoll();
    });
    this.queue = result.catch(() => {});
    return result;
  }

  // Resolves to the ClientError with which the server refused the request, if it did.
  async send(path, body, successMessage = "") {
    const savingTimer = setTimeout(() => showNotice("Saving…", true), 500);
    try {
      const state = await postJson(path, body, () => {
        clearTimeout(savingTimer);
        showNotice("Not saved yet: the server cannot be reached. This page will keep trying.", true);
        return true;
      });
      this.setState(state);
      showNotice(successMessage);
    } catch (error) {
      if (!(error instanceof ClientError)) throw error;
      showNotice(error.message);
      return error;
    } finally {
      clearTimeout(savingTimer);
      this.offline = false;
    }
  }

  submitAction(path, body, successMessage) {
    return this.enqueue(() => this.send(path, body, successMessage));
  }

  submitAnswer(answer, successMessage) {
    const key = getPairKey({ id: answer.pair, attempt: answer.attempt });
    outbox.saveAnswer(answer);
    this.pendingPairs.add(key);
    if (this.state) this.render();
    return this.enqueue(async () => {
      const error = await this.send("answer", answer, successMessage);
      if (!error || error.isPermanent) outbox.removeAnswer(answer);
      this.pendingPairs.delete(key);
      if (this.state) this.render();
    });
  }

  undo() {
    return this.enqueue(async () => {
      if (this.state.can_unfinish) return this.send("unfinish", {}, "Undone: you can go on teaching");
      if (!this.state.undo) return showNotice("There is nothing to undo.");
      if (await this.send("undo", { judgment: this.state.undo })) return;
      showNotice(this.state.pairs[0]?.attempt ? "Undone: here is that pair again" : "Undone");
    });
  }

  async poll() {
    if (this.state?.dismissed) return;
    if (!this.actionCount) {
      const state = await postJson("state", { away: isAway(this.state?.phase) }, () => false).catch((error) => this.handlePollError(error));
      if (!this.actionCount && !this.state?.dismissed) {
        if (state) this.setState(state);
        if (state && this.offline) showNotice("");
        this.offline = !state;
        if (state === null) this.showOfflineNotice();
      }
    }
    this.schedulePoll();
  }

  get hasEnded() {
    return ENDING_PHASES.includes(this.state?.phase);
  }

  handlePollError(error) {
    if (error.isPermanent || !this.state) showNotice(error.message);
    else if (!this.hasEnded) this.setState({ ...this.state, phase: "refused", pairs: [], undo: null });
  }

  schedulePoll() {
    const isStable = this.state?.pairs.length >= 2 || this.hasEnded || ["consent", "instructions"].includes(this.state?.phase);
    clearTimeout(this.pollTimer);
    this.pollTimer = setTimeout(() => this.poll(), this.offline ? 1000 : isStable ? 3000 : IS_GUEST ? 750 : 250);
  }

  showOfflineNotice() {
    const { state } = this;
    if (this.hasEnded) return;
    if (IS_GUEST) return showNotice("The server cannot be reached. This page will carry on when it is back.");
    if (state?.phase === "finished") {
      showNotice(`rlhf has ended, and everything is saved. To teach more: ${RESUME_COMMAND} --labels ${state.total_labels + 100}`);
      if (!state.result) this.setState({ ...state, phase: "closed" });
    } else {
      showNotice(`The server cannot be reached. This page will carry on after: ${RESUME_COMMAND}`);
      if (state && !state.pairs.length) this.setState({ ...state, phase: "stopped" });
    }
  }
}
