// Live captions, over the Realtime route.
import { byId, element, key, showError } from "./api.js";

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
  if (!navigator.mediaDevices) throw new Error("A browser gives its microphone only to localhost or HTTPS.");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  const context = new AudioContext(), lines = new Map();
  await context.audioWorklet.addModule("/page/samples.js");
  const protocols = ["realtime", ...(key() ? [`openai-insecure-api-key.${key()}`] : [])];
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/v1/realtime?tentative=true`, protocols);
  const send = (type, fields) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ type, ...fields }));
  const own = (stop = () => {
    stop = null;
    stream.getTracks().forEach((track) => track.stop());
    context.close();
    send("input_audio_buffer.commit");
    setTimeout(() => socket.close(), 5000); // time for the last words
    button.textContent = "Start the microphone";
  });
  socket.onmessage = ({ data }) => show(lines, JSON.parse(data));
  socket.onclose = () => stop === own && (own(), showError(new Error("The daemon closed the connection.")));
  socket.onopen = () => {
    const format = { type: "audio/pcm", rate: context.sampleRate };
    send("session.update", { session: { audio: { input: { format } } } });
    const samples = new AudioWorkletNode(context, "samples", { numberOfOutputs: 0 });
    samples.port.onmessage = ({ data }) =>
      send("input_audio_buffer.append", { audio: btoa(String.fromCharCode(...new Uint8Array(data))) });
    context.createMediaStreamSource(stream).connect(samples);
  };
  button.textContent = "Stop the microphone";
}

button.onclick = async () => {
  showError();
  button.disabled = true;
  await (stop ? stop() : start().catch(showError));
  button.disabled = false;
};
