// Live captions, over the Realtime route.
import { byId, element, showError } from "./api.js";
import { openLive } from "./live.js";

const button = byId("microphone"), captions = byId("captions");
let stop = null;

function show(lines, event) {
  if (event.error && event.error.code !== "input_audio_buffer_commit_empty") showError(event.error);
  if (event.type !== "wakeful.tentative") return;
  if (!lines.has(event.item_id)) {
    const line = element("p", {}, element("span", {}), element("span", { className: "tentative" }));
    lines.set(event.item_id, captions.appendChild(line));
  }
  const [committed, tentative] = lines.get(event.item_id).children;
  committed.append(event.committed);
  tentative.textContent = event.tentative;
  captions.scrollTop = captions.scrollHeight;
}

async function start() {
  const lines = new Map();
  const live = await openLive("tentative=true", (event) => show(lines, event), () => stop());
  stop = () => {
    stop = null;
    live.send("input_audio_buffer.commit");
    live.close(5000); // time for the last words
    button.textContent = "Start the microphone";
  };
  button.textContent = "Stop the microphone";
}

button.onclick = async () => {
  showError();
  button.disabled = true;
  await (stop ? stop() : start().catch(showError));
  button.disabled = false;
};
