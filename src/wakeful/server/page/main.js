// Shows the panels for which the daemon has a model.
import "./chat.js";
import { onReady } from "./daemon.js";
import { byId } from "./dom.js";
import "./microphone.js";
import "./recordings.js";
import "./talk.js";

onReady((models) => {
  const has = (...roles) => models.some(({ role }) => roles.includes(role));
  const hears = has("speech"), thinks = has("resident", "heavy");
  byId("recording").hidden = byId("live").hidden = !hears;
  byId("chatting").hidden = !thinks;
  const lacking = !hears ? "a speech model (--model)" : !thinks && "a language model (--llm)";
  if (lacking || byId("talk").disabled) byId("talk-status").textContent = lacking ? `To talk, start the daemon with ${lacking}.` : "";
  byId("talk").disabled = Boolean(lacking);
});
