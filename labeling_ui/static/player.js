// Plays two clips in a synchronized loop, and preloads the upcoming pairs in hidden elements.

const LOOP_DELAY_MS = 300; // on the last frame, so that the loop's end can be seen
const EARLY_END_DELAY_MS = 800; // long enough to read the caption
const MIN_PLAYING_SECONDS = 1.2; // a shorter pair is slowed
const MAX_DRIFT_SECONDS = 0.1;
const RATES = [1, 0.5, 0.25];

export const getPairKey = ({ id, attempt }) => `${id}/${attempt}`;

class PairPlayer {
  constructor(pair, getRate) {
    Object.assign(this, { pair, getRate, startedAt: null, paused: false, blocked: false, loopTimer: null });
    this.element = document.importNode(document.getElementById("pair-template").content.firstElementChild, true);
    this.videos = [...this.element.querySelectorAll("video")];
    this.endFractions = [pair.ends.left ?? 1, pair.ends.right ?? 1];
    for (const [index, video] of this.videos.entries()) {
      Object.assign(video, { muted: true, src: [pair.left, pair.right][index] });
      video.addEventListener("loadedmetadata", () => {
        this.element.parentElement?.style.setProperty("--aspect", video.videoWidth / video.videoHeight);
        this.applyRate();
      });
      video.addEventListener("loadeddata", () => this.startedAt ?? this.play());
      video.addEventListener("error", () => setTimeout(() => video.isConnected && video.load(), 1000));
    }
  }

  // It does not wait for data, since iOS loads none until play() is called.
  async play() {
    if (this.element.hidden || this.paused) return;
    try {
      await Promise.all(this.videos.map((video) => video.play()));
    } catch (error) {
      if (error.name !== "NotAllowedError") return; // interrupted by a pause, or to be reloaded
      this.blocked = true;
      for (const video of this.videos) video.pause();
      return;
    }
    this.blocked = false;
    if (this.startedAt !== null || this.element.hidden) return;
    this.startedAt = performance.now();
    if (Math.abs(this.videos[0].currentTime - this.videos[1].currentTime) > MAX_DRIFT_SECONDS) this.rewind();
  }

  // The time since both clips started, or null. On a busy device, play() can resolve well after that.
  get elapsedSeconds() {
    const played = Math.min(...this.videos.map((video) => video.currentTime / video.playbackRate));
    return this.startedAt === null ? played || null : Math.max(played, (performance.now() - this.startedAt) / 1000);
  }

  // The highest rate at which the longer episode lasts long enough to be judged.
  get defaultRate() {
    const seconds = Math.max(...this.videos.map((video, index) => video.duration * this.endFractions[index]));
    return RATES.find((rate) => !(seconds / rate < MIN_PLAYING_SECONDS)) ?? RATES.at(-1);
  }

  applyRate() {
    const rate = this.getRate(this);
    for (const video of this.videos) video.playbackRate = video.defaultPlaybackRate = rate;
  }

  // Called for each animation frame: shows the captions, and loops once both episodes are over.
  updateFrame() {
    const areOver = this.videos.map((video, index) => video.ended || video.currentTime >= video.duration * this.endFractions[index]);
    for (const [index, video] of this.videos.entries()) video.parentElement.classList.toggle("ended", areOver[index] && this.endFractions[index] < 1);
    if (this.paused || this.blocked || !areOver.every(Boolean)) return;
    const delay = Math.max(...this.endFractions) < 1 ? EARLY_END_DELAY_MS : LOOP_DELAY_MS;
    this.loopTimer ??= setTimeout(() => {
      this.loopTimer = null;
      if (!this.paused) this.rewind();
    }, delay);
  }

  setPaused(paused) {
    if (this.blocked) return this.play();
    if (this.startedAt === null) return;
    this.paused = paused;
    if (paused) for (const video of this.videos) video.pause();
    else if (this.position > 0.99) this.rewind();
    else this.play();
  }

  // From 0 to 1.
  get position() {
    return this.videos[0].currentTime / this.videos[0].duration || 0;
  }

  seek(position) {
    if (this.startedAt === null || this.blocked) return;
    this.setPaused(true);
    for (const video of this.videos) video.currentTime = Math.min(Math.max(position, 0), 1) * video.duration;
  }

  async rewind() {
    await Promise.all(
      this.videos.filter((video) => video.readyState).map((video) => new Promise((resolve) => {
        video.addEventListener("seeked", resolve, { once: true });
        video.pause();
        video.currentTime = 0;
      })),
    );
    this.play();
  }

  setVisible(visible) {
    if (this.element.hidden !== visible) return;
    this.element.hidden = !visible;
    Object.assign(this, { startedAt: null, paused: false, blocked: false });
    if (!visible) for (const video of this.videos) video.pause();
    else if (this.videos[0].currentTime > 0) this.rewind();
    else this.play();
  }

  remove() {
    this.setVisible(false);
    this.element.remove();
    // Frees the decoders, since browsers limit their number. Later, so that the next pair starts first.
    setTimeout(() => this.videos.forEach((video) => (video.removeAttribute("src"), video.load())), 200);
  }
}

export class Player {
  constructor(container, taskRate) {
    Object.assign(this, { container, taskRate, pairs: new Map(), current: null, chosenRate: null });
    document.addEventListener("visibilitychange", () => document.hidden || this.current?.rewind());
  }

  // Shows the first of `pairs`, and preloads the others.
  update(pairs) {
    const pairsByKey = new Map(pairs.map((pair) => [getPairKey(pair), pair]));
    for (const [key, pairPlayer] of this.pairs) {
      if (pairsByKey.has(key)) continue;
      pairPlayer.remove();
      this.pairs.delete(key);
    }
    for (const [key, pair] of pairsByKey) {
      if (this.pairs.has(key)) continue;
      this.pairs.set(key, new PairPlayer(pair, (each) => this.getRate(each)));
      this.container.append(this.pairs.get(key).element);
    }
    this.current = this.pairs.get(pairsByKey.keys().next().value) ?? null;
    for (const pair of this.pairs.values()) pair.setVisible(pair === this.current);
  }

  getRate(pairPlayer = this.current) {
    return this.chosenRate ?? Math.min(this.taskRate, pairPlayer?.defaultRate ?? 1);
  }

  // The rater's choice then applies to every pair.
  selectNextRate() {
    this.chosenRate = RATES.find((rate) => rate < this.getRate()) ?? RATES[0];
    for (const pair of this.pairs.values()) pair.applyRate();
  }

  get elapsedSeconds() {
    return this.current?.elapsedSeconds ?? null;
  }
}
