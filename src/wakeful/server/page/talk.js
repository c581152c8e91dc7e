// A spoken conversation, over the Realtime route.
import { addToLog, byId, element, errorsIn, toggle } from "./dom.js";
import { openLive } from "./live.js";
import { Player } from "./player.js";

const turns = byId("turns"), status = byId("talk-status"), showError = errorsIn("talk-error");

async function start(onLost) {
  const player = new Player(), lines = new Map();

  function line(id, className = "") {
    if (!lines.has(id)) lines.set(id, turns.appendChild(element("p", { className, dir: "auto" })));
    return lines.get(id);
  }

  function take(event) {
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
  }

  function silence() {
    player.close();
    status.textContent = "";
  }

  function lose(error) {
    silence();
    onLost(error);
  }

  const live = await openLive("model=gpt-realtime", {}, (event) => addToLog(turns, () => take(event)), lose).catch((error) => {
    player.close();
    throw error;
  });
  turns.replaceChildren();
  return () => {
    live.close();
    silence();
  };
}

toggle(byId("talk"), "Stop talking", start, showError);
