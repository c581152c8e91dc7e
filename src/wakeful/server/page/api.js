// Requests to the daemon.
import { byId } from "./dom.js";

export const isKey = (text) => /^[ -~]+$/.test(text); // a header can hold nothing else
export const key = () => [sessionStorage.getItem("key")].find((kept) => kept && isKey(kept));

const failure = ({ message, code }) => Object.assign(new Error(message), { code });

// A browser's own words for a broken connection are "Failed to fetch" and the like.
const unreachable = (message) => (error) => {
  throw error instanceof TypeError ? failure({ message, code: "unreachable" }) : error;
};

export async function request(path, options = {}) {
  const headers = key() ? { Authorization: `Bearer ${key()}` } : {};
  const response = await fetch(path, { ...options, headers }).catch(unreachable("The daemon is not answering."));
  if (response.status === 401) byId("key-form").hidden = false;
  if (response.ok) return response;
  const plain = { error: { message: `The daemon answered with status ${response.status}.` } };
  throw failure((await response.json().catch(() => plain)).error);
}

export async function* events(path, body, signal) {
  const cutShort = "The daemon stopped before it had finished.";
  const response = await request(path, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", read; !(read = await reader.read().catch(unreachable(cutShort))).done; ) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const event = JSON.parse(line.slice(6));
      if (event.error) throw failure(event.error);
      yield event;
    }
  }
  throw failure({ message: cutShort, code: "unreachable" });
}

export function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  return form;
}
