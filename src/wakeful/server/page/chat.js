// A typed conversation.
import { events } from "./api.js";
import { onReady } from "./daemon.js";
import { addToLog, byId, element, errorsIn } from "./dom.js";

const log = byId("messages"), question = byId("question"), choice = byId("chat-model");
const showError = errorsIn("chat-error");
const messages = [], unanswered = [];
let answering = null;

onReady((models) => {
  const names = ["auto", ...models.filter(({ role }) => role === "resident" || role === "heavy").map(({ id }) => id)];
  const chosen = choice.value;
  choice.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
});

const note = (line, text) => addToLog(log, () => line.append(element("small", {}, text)));

// While the model's context cannot hold the conversation, the older half of it is forgotten.
async function* reply(asked, line) {
  for (let hasForgotten = false; ; hasForgotten = true) {
    try {
      const body = JSON.stringify({ model: choice.value, messages: [...messages, asked] });
      return yield* events("/wakeful/chat", body, answering.signal);
    } catch (error) {
      if (error.code !== "context_length_exceeded" || !messages.length) throw error;
      messages.splice(0, 2 * Math.ceil(messages.length / 4));
      if (!hasForgotten) note(line, "The conversation was too long, so its start has been forgotten.");
    }
  }
}

async function answer({ content, shown, line }) {
  const asked = { role: "user", content };
  let text = "";
  try {
    for await (const event of reply(asked, line)) {
      if (event.type === "text") {
        text += event.text;
        addToLog(log, () => line.append(event.text));
      } else if (event.type === "summary") {
        note(line, `${event.finish_reason === "length" ? "Cut off at the limit · " : ""}${event.model} on ${event.devices.join(", ")}`);
      }
    }
  } catch (error) {
    if (error.name !== "AbortError") showError(error);
    if (text || error.name === "AbortError" || question.value) {
      note(line, error.name === "AbortError" ? "Stopped" : "Incomplete");
    } else {
      question.value = content; // to be sent again
      shown.remove();
      line.remove();
    }
  }
  if (text && line.isConnected) messages.push(asked, { role: "assistant", content: text });
}

// A question that comes during an answer waits for its end.
byId("chat").onsubmit = async (event) => {
  event.preventDefault();
  const content = question.value.trim();
  if (!content) return;
  showError();
  question.value = "";
  const shown = element("p", { className: "user", dir: "auto" }, content), line = element("p", { dir: "auto" });
  log.append(shown, line);
  log.scrollTop = log.scrollHeight;
  unanswered.push({ content, shown, line });
  if (answering) return;
  while (unanswered.length) {
    answering = new AbortController();
    await answer(unanswered.shift());
  }
  answering = null;
};

byId("stop").onclick = () => answering?.abort();

byId("new-chat").onclick = () => {
  answering?.abort();
  messages.length = unanswered.length = 0;
  log.replaceChildren();
  showError();
};
