// Whether the daemon is there, what it has loaded, and its API key.
import { isKey, request } from "./api.js";
import { byId, element, errorsIn } from "./dom.js";

const POLL_MS = 3000, IMPATIENT_POLL_MS = 700, ANSWER_MS = 10000;
const showKeyError = errorsIn("key-error");
const listeners = [], waiting = [];
let timer, lastHealth = null, readyState = null;

// `listener` is given the models, and what the speech model can do, whenever those may have changed.
export const onReady = (listener) => listeners.push(listener);

// Resolves once the daemon is there and has loaded its models, and any key has been accepted.
export function whenReady() {
  const ready = new Promise((resolve) => waiting.push(resolve));
  check();
  return ready;
}

function showModels({ status, models }) {
  const place = ({ devices }) =>
    devices.length ? `on ${devices.join(", ")}` : status === "ready" ? "on demand" : "loading";
  byId("models").replaceChildren(...models.map((m) => element("li", {}, element("b", {}, m.id), ` ${place(m)}`)));
}

async function announce(models) {
  await request("/v1/models"); // which needs the key
  const hears = models.some(({ role }) => role === "speech");
  const abilities = hears ? await (await request("/wakeful/abilities")).json() : null;
  byId("key-form").hidden = true;
  for (const listener of listeners) listener(models, abilities);
}

async function readHealth() {
  const response = await fetch("/health", { signal: AbortSignal.timeout(ANSWER_MS) });
  return response.ok ? response.json() : null;
}

// A hidden page with nothing to do asks nothing, so that it does not keep the daemon awake.
async function check() {
  const health = await readHealth().catch(() => null), state = JSON.stringify(health);
  byId("offline").hidden = Boolean(health);
  if (state !== lastHealth) {
    [lastHealth, readyState] = [state, null];
    showModels(health ?? { models: [] });
    if (health?.status === "ready") await useKey(health.models, state);
  }
  if (readyState === state) for (const resolve of waiting.splice(0)) resolve();
  clearTimeout(timer);
  if (!document.hidden || waiting.length) timer = setTimeout(check, health?.status === "ready" ? POLL_MS : IMPATIENT_POLL_MS);
}

async function useKey(models, state) {
  try {
    await announce(models);
    readyState = state;
  } catch (error) {
    if (error.code !== "invalid_api_key") lastHealth = null; // so that it is tried again
    else if (sessionStorage.getItem("key")) showKeyError(new Error("That key is wrong."));
  }
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  const given = byId("key").value.trim();
  if (!isKey(given)) return showKeyError(new Error("A key has only plain ASCII letters, digits and signs. Please type it again."));
  sessionStorage.setItem("key", given);
  showKeyError();
  lastHealth = null;
  check();
};

document.addEventListener("visibilitychange", () => document.hidden || check());
check();
