// A typed conversation. The model is given what is on screen, as far as its context holds it.
import { events } from "./api.js";
import { onReady } from "./daemon.js";
import { byId, errorsIn, warnBeforeLeaving } from "./dom.js";
import { Log } from "./log.js";
import { newId } from "./records.js";

const box = byId("messages"), question = byId("question"), choice = byId("chat-model");
const showError = errorsIn("chat-error");
const unanswered = []; // the ids of questions; the first is being answered
let answering = null;

const log = new Log("chat", box, showError, () => log.get(unanswered[0]) || answering?.abort());

// It sorts directly after the question's id, so that two tabs' turns do not interleave.
const answerId = (questionId) => `${questionId}-answer`;

onReady((models) => {
  const names = ["auto", ...models.filter(({ role }) => role === "resident" || role === "heavy").map(({ id }) => id)];
  const chosen = choice.value;
  choice.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
});

// The question, after each earlier one that has an answer, and those answers.
function messagesFor(asked) {
  const answered = log.all().filter(({ id }) => id < asked.id && log.get(answerId(id))?.text);
  const lines = [...answered.flatMap((line) => [line, log.get(answerId(line.id))]), asked];
  return lines.map(({ role, text }) => ({ role, content: text }));
}

function notesOn({ dropped_messages, finish_reason, model, devices }) {
  const notes = [];
  if (dropped_messages.length) notes.push(`The model's context is full, so ${dropped_messages.length} earlier messages were left out`);
  if (finish_reason === "length") notes.push("Cut off at the limit");
  return [...notes, `${model} on ${devices.join(", ")}`].join(" · ");
}

// The whole chat is sent every time, and the daemon leaves out what must go. So a refused question costs no earlier one.
async function answer(questionId, signal) {
  await log.loaded;
  const asked = log.get(questionId), id = answerId(questionId);
  if (!asked) return;
  const body = JSON.stringify({ model: choice.value, messages: messagesFor(asked), options: { drop_old_turns: true } });
  const endWith = (note) => log.set(id, { note, isUnfinished: false });
  try {
    for await (const event of events("/wakeful/chat", body, signal)) {
      if (event.type === "text") log.append(id, event.text);
      if (event.type === "summary") endWith(notesOn(event));
    }
  } catch (error) {
    if (signal.aborted) return endWith("Stopped");
    showError(error);
    if (log.get(id)?.text) return endWith("Incomplete");
    if (question.value) return endWith("Not answered");
    question.value = asked.text; // to be edited, or sent again
    log.remove([questionId, id]);
  }
}

// A question that comes during an answer waits for its end.
byId("chat").onsubmit = async (event) => {
  event.preventDefault();
  const text = question.value.trim(), id = newId();
  if (!text) return;
  showError();
  question.value = "";
  log.add({ id, role: "user", text });
  log.add({ id: answerId(id), role: "assistant", isUnfinished: true });
  box.scrollTop = box.scrollHeight;
  unanswered.push(id);
  if (answering) return;
  while (unanswered.length) {
    answering = new AbortController();
    await answer(unanswered[0], answering.signal);
    unanswered.shift();
  }
  answering = null;
};

byId("stop").onclick = () => answering?.abort();
warnBeforeLeaving(() => question.value.trim());
