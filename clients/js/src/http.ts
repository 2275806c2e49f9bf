/** The two requests that a device makes. */

import { fromHex, type Waiting } from "./state.js";

export const UNREACHABLE = "The collector is out of reach, or cannot store reports now.";

const TIMEOUT_MS = 15_000;

/** A cookie, a referrer or a cached ETag would tell the collector who is asking. */
const ANONYMOUS: RequestInit = {
  credentials: "omit",
  referrerPolicy: "no-referrer",
  cache: "no-store",
  redirect: "error",
};

/** The collector's answer, or null if it is out of reach or asks the device to come back later. */
async function ask(url: string, request: RequestInit = {}) {
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await fetch(url, { ...request, ...ANONYMOUS, signal });
    const { ok, status } = response;
    const text = await response.text();
    return status >= 500 || status === 408 || status === 429 ? null : { ok, status, text };
  } catch {
    return null;
  }
}

export async function fetchSpec(collector: string): Promise<string | null> {
  const answer = await ask(`${collector}spec`);
  if (answer && !answer.ok) {
    throw new Error(`${collector}spec answered ${answer.status}. Is that a collector's address?`);
  }
  return answer?.text ?? null;
}

/** Null once the collector has acknowledged the message, and otherwise what went wrong. */
export async function post(collector: string, { message, key }: Waiting) {
  const query = key === null ? "" : `?key=${encodeURIComponent(key)}`;
  const answer = await ask(`${collector}reports${query}`, {
    method: "POST",
    headers: { "Content-Type": "application/octet-stream" },
    body: fromHex(message),
  });
  if (!answer) return UNREACHABLE;
  return answer.ok ? null : `The collector answered ${answer.status}: ${answer.text.slice(0, 200)}`;
}
