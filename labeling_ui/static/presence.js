// Idle detection. An idle tab must release its pairs.

const IDLE_TIMEOUT_MS = 60_000;
let unansweredSince = null;

for (const name of ["keydown", "pointerdown", "pointermove", "visibilitychange"]) {
  document.addEventListener(name, () => (unansweredSince = null));
}

// Time spent waiting for a pair does not count.
export function isAway(phase) {
  if (phase === "comparing") unansweredSince ??= Date.now();
  return document.hidden || Date.now() - (unansweredSince ?? Infinity) > IDLE_TIMEOUT_MS;
}
