// A spoken conversation, over the Realtime route.
import { byId, element, showError } from "./api.js";
import { openLive } from "./live.js";
import { Player } from "./player.js";

const button = byId("talk"), turns = byId("turns"), status = byId("talk-status");
let stop = null;

export function offerTalk(models) {
  const has = (...roles) => models.some(({ role }) => roles.includes(role));
  const lacking = !has("speech") ? "a speech model (--model)" : !has("resident", "heavy") && "a language model (--llm)";
  button.disabled = Boolean(lacking);
  if (lacking) status.textContent = `To talk, start the daemon with ${lacking}.`;
}

async function start() {
  const player = new Player(), lines = new Map();

  function line(id, className = "") {
    if (!lines.has(id)) lines.set(id, turns.appendChild(element("p", { className, dir: "auto" })));
    return lines.get(id);
  }

  function take(event) {
    if (!stop) return;
    switch (event.type) {
      case "session.updated":
        status.textContent = event.session.output_modalities.includes("audio")
          ? "Listening. Speak over an answer to interrupt it."
          : "Listening. The answers are text only, since the daemon was started without a voice (--voice).";
        break;
      case "input_audio_buffer.speech_started":
        for (const [item_id, ms] of player.stop()) {
          live.send("conversation.item.truncate", { item_id, content_index: 0, audio_end_ms: Math.floor(ms) });
          live.send("conversation.item.retrieve", { item_id });
        }
        break;
      case "conversation.item.retrieved": // what was heard of it
        line(event.item.id).textContent = event.item.content[0].transcript;
        line(event.item.id).classList.add("interrupted");
        break;
      case "conversation.item.input_audio_transcription.completed":
        if (event.transcript) line(event.item_id, "user").textContent = event.transcript;
        break;
      case "response.output_audio_transcript.delta":
      case "response.output_text.delta":
        line(event.item_id).append(event.delta);
        break;
      case "response.output_audio.delta":
        return player.play(event.item_id, event.delta);
      case "error":
        return showError(event.error);
    }
    turns.scrollTop = turns.scrollHeight;
  }

  const live = await openLive("model=gpt-realtime", take, () => stop()).catch((error) => {
    player.close();
    throw error;
  });
  turns.replaceChildren();
  stop = () => {
    stop = null;
    live.close();
    player.close();
    status.textContent = "";
    button.textContent = "Start talking";
  };
  button.textContent = "Stop talking";
}

button.onclick = async () => {
  showError();
  button.disabled = true;
  await (stop ? stop() : start().catch(showError));
  button.disabled = false;
};
