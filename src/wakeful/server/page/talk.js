// A spoken conversation, over the Realtime route.
import { byId, errorsIn, toggle } from "./dom.js";
import { openLive } from "./live.js";
import { Log } from "./log.js";
import { Player } from "./player.js";

// The daemon's limits: a conversation has 256 items, of 64 KiB each. A character takes at most four bytes.
const MAX_ITEMS = 256, ITEM_TEXT = /.{1,16000}/gsu;
const status = byId("talk-status"), showError = errorsIn("talk-error");
const log = new Log("talk", byId("turns"), showError, () => stop()); // or the model would still know what was cleared
let current = null; // the session that has the microphone

// Tells a new session what was said before it began.
function remind(live, lines) {
  const items = lines.flatMap(({ role, text }) => {
    const type = role === "user" ? "input_text" : "output_text";
    return (text.match(ITEM_TEXT) ?? []).map((part) => ({ type: "message", role, content: [{ type, text: part }] }));
  });
  for (const item of items.slice(-MAX_ITEMS)) live.send("conversation.item.create", { item });
}

async function start(onLost) {
  await log.loaded;
  const player = new Player(), lines = new Map(); // the id of each item's line

  function takeQuestion(text) {
    const id = log.add({ role: "user", text });
    if (current && current !== live) remind(current, [log.get(id)]); // the last words came after the next session began
  }

  function take(event) {
    const isCurrent = current === live;
    switch (event.type) {
      case "session.updated":
        if (!isCurrent) break;
        status.textContent = event.session.output_modalities.includes("audio")
          ? "Listening. Speak over an answer to interrupt it."
          : "Listening. The answers are text only, since the daemon was started without a voice (--voice).";
        break;
      case "input_audio_buffer.speech_started":
        for (const [item_id, ms] of isCurrent ? player.stop() : []) {
          live.send("conversation.item.truncate", { item_id, content_index: 0, audio_end_ms: Math.floor(ms) });
          live.send("conversation.item.retrieve", { item_id });
        }
        break;
      case "conversation.item.retrieved": // what was heard of it
        if (lines.has(event.item.id)) log.set(lines.get(event.item.id), { text: event.item.content[0].transcript, isInterrupted: true });
        break;
      case "conversation.item.input_audio_transcription.completed":
        if (event.transcript) takeQuestion(event.transcript);
        break;
      case "response.output_audio_transcript.delta":
      case "response.output_text.delta":
        if (lines.has(event.item_id)) log.append(lines.get(event.item_id), event.delta);
        else if (isCurrent) lines.set(event.item_id, log.add({ role: "assistant", text: event.delta }));
        break;
      case "response.output_audio.delta":
        if (isCurrent) player.play(event.item_id, event.delta);
        break;
      case "error":
        showError(event.error);
    }
  }

  function silence() {
    current = null;
    player.close();
  }

  function lose(error) {
    silence();
    onLost(error);
  }

  const live = await openLive("model=gpt-realtime", {}, { onEvent: take, onLost: lose, status, showError }).catch((error) => {
    player.close();
    throw error;
  });
  current = live;
  remind(live, log.all());
  return () => {
    silence();
    live.finish();
  };
}

const stop = toggle(byId("talk"), "Stop talking", start, showError);
