// Answers that the server has not acknowledged, persisted across a reload or a closed tab.

const PREFIX = `rlhf ${location.pathname} `;

// A browser can deny access to localStorage. The answer is then still retried while the page is open.
function withStorage(action) {
  try {
    return action(localStorage);
  } catch {
    return undefined;
  }
}

const getKey = (answer) => `${PREFIX}${answer.pair}/${answer.attempt}`;

export const saveAnswer = (answer) => withStorage((storage) => storage.setItem(getKey(answer), JSON.stringify(answer)));
export const removeAnswer = (answer) => withStorage((storage) => storage.removeItem(getKey(answer)));

export function listAnswers() {
  const hasPrefix = ([name]) => name.startsWith(PREFIX);
  return withStorage((storage) => Object.entries(storage).filter(hasPrefix).map(([, text]) => JSON.parse(text)).sort((a, b) => a.pair - b.pair)) ?? [];
}
