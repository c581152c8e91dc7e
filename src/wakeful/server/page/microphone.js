// Live captions, over the Realtime route.
import { addToLog, byId, element, errorsIn, toggle } from "./dom.js";
import { openLive } from "./live.js";

const captions = byId("captions"), status = byId("captions-status"), showError = errorsIn("captions-error");

function showWords(lines, event) {
  if (!lines.has(event.item_id)) {
    const line = element("p", { dir: "auto" }, element("span", {}), element("span", { className: "tentative" }));
    lines.set(event.item_id, captions.appendChild(line));
  }
  const [committed, tentative] = lines.get(event.item_id).children;
  committed.append(event.committed);
  tentative.textContent = event.tentative;
}

async function start(onLost) {
  const lines = new Map(), unfinished = new Set();
  let unanswered = 1, isStopping = false; // the daemon answers updates after all that came before them

  function take(event) {
    if (event.type === "wakeful.tentative") addToLog(captions, () => showWords(lines, event));
    if (event.type === "session.updated") unanswered -= 1;
    if (event.type === "input_audio_buffer.committed") unfinished.add(event.item_id);
    if (event.type.endsWith("transcription.completed")) unfinished.delete(event.item_id);
    if (event.error && event.error.code !== "input_audio_buffer_commit_empty") showError(event.error);
    if (isStopping && !unanswered && !unfinished.size) {
      live.close();
      status.textContent = "";
    }
  }

  const live = await openLive("tentative=true", { language: byId("language").value }, take, (error) => {
    status.textContent = "";
    if (isStopping) showError(new Error("The daemon went before it had given the last words."));
    else onLost(error);
  });
  return () => {
    live.mute();
    live.send("input_audio_buffer.commit");
    live.send("session.update", { session: {} });
    unanswered += 1;
    isStopping = true;
    status.textContent = "Waiting for the last words…";
  };
}

toggle(byId("microphone"), "Stop the microphone", start, showError);
