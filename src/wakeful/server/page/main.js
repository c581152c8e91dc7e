// What is loaded where, the API key, and the chat.
import { byId, element, events, request, showError } from "./api.js";
import "./microphone.js";
import "./recording.js";
import { offerTalk } from "./talk.js";

const messages = [];
let answering = null;

// It is asked again only while loading and after an answer, so an open page wakes nothing.
async function showModels() {
  const { status, models } = await (await fetch("/health")).json();
  const place = ({ devices }) =>
    devices.length ? `on ${devices.join(", ")}` : status === "ready" ? "on demand" : "loading";
  byId("models").replaceChildren(...models.map((m) => element("li", {}, element("b", {}, m.id), ` ${place(m)}`)));
  const chatModels = models.filter(({ role }) => role !== "speech" && role !== "voice").map(({ id }) => id);
  for (const section of document.querySelectorAll("[data-needs]")) {
    section.hidden = section.dataset.needs === "speech" ? !models.some(({ role }) => role === "speech") : !chatModels.length;
  }
  offerTalk(models);
  if (!byId("chat-model").length) byId("chat-model").append(...["auto", ...chatModels].map((name) => new Option(name)));
  if (status !== "ready") setTimeout(refresh, 500);
}

const refresh = () => showModels().then(() => request("/v1/models")).catch(showError);

async function ask(content) {
  const log = byId("messages"), line = element("p", { dir: "auto" });
  const asked = { role: "user", content }, answer = { role: "assistant", content: "" };
  log.append(element("p", { className: "user", dir: "auto" }, content), line);
  const body = JSON.stringify({ model: byId("chat-model").value, messages: [...messages, asked] });
  try {
    for await (const event of events("/wakeful/chat", body, answering.signal)) {
      answer.content += event.text ?? "";
      line.append(event.text ?? element("small", {}, `${event.model} on ${event.devices.join(", ")}`));
      log.scrollTop = log.scrollHeight;
    }
  } finally {
    if (answer.content) messages.push(asked, answer);
  }
}

byId("chat").onsubmit = async (event) => {
  event.preventDefault();
  const content = byId("question").value.trim();
  if (answering || !content) return answering?.abort();
  showError();
  answering = new AbortController();
  byId("question").value = "";
  byId("send").textContent = "Stop";
  await ask(content).catch(showError);
  answering = null;
  byId("send").textContent = "Send";
  refresh();
};

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", byId("key").value.trim());
  showError();
  refresh();
};

refresh();
