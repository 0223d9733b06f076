// Asking the server, and telling the user what came of it.

export function say(message, isBad = false) {
  const status = document.getElementById("status");
  status.textContent = message;
  status.className = isBad ? "bad" : "";
}

// Throws the server's own message for a refusal.
export async function ask(address, { body, ...options } = {}) {
  let response;
  try {
    response = await fetch(address, { ...options, body: body instanceof Blob ? body : body && JSON.stringify(body) });
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is it still running?");
  }
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const message = answer?.error?.message ?? `The server answered ${response.status}. See its log.`;
  throw Object.assign(new Error(message), { status: response.status, answer });
}
