// Requests to the server, serialized so that responses arrive in request order.

const RETRY_DELAY_MS = 1000;
const CSRF_TOKEN = document.querySelector("main").dataset.token;
let queue = Promise.resolve();

export class ClientError extends Error {
  constructor(message, status) {
    super(message);
    this.isPermanent = status !== 403; // the request may succeed with a new link
  }
}

async function sendRequest(path, body) {
  const response = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-CSRFToken": CSRF_TOKEN },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(15000),
  });
  if (response.status >= 500 || response.status === 429) throw new Error(response.statusText);
  const result = await response.json();
  if (result.reload) {
    location.reload(); // for a new CSRF token; a pending answer is in the outbox
    throw new Error(result.error);
  }
  if (!response.ok) throw new ClientError(result.error, response.status);
  return result;
}

// Retrying is safe, because every request is idempotent.
async function sendWithRetry(path, body, shouldRetry) {
  for (;;) {
    try {
      return await sendRequest(path, body);
    } catch (error) {
      if (error instanceof ClientError) throw error;
      if (!shouldRetry()) return null;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
  }
}

// Resolves to the response's JSON, or to null if `shouldRetry` returns false after a failure.
export function postJson(path, body, shouldRetry) {
  const result = queue.then(() => sendWithRetry(path, body, shouldRetry));
  queue = result.catch(() => {});
  return result;
}
