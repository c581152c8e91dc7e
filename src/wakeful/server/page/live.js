// A Realtime session that is sent the microphone's sound.
import { key } from "./api.js";
import { warnBeforeLeaving } from "./dom.js";

const WAITING = "Waiting for the last words…";
const sockets = new Set(); // of the sessions that may still give words
warnBeforeLeaving(() => sockets.size);

function connect(query) {
  const protocols = ["realtime", ...(key() ? [`openai-insecure-api-key.${key()}`] : [])];
  if (/[\s()<>@,;:\\"/[\]?={}]/.test(key() ?? "")) {
    throw new Error("A browser cannot use the microphone with a key that has spaces or signs such as = and /.");
  }
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/v1/realtime?${query}`, protocols);
  return new Promise((resolve, reject) => {
    socket.onopen = () => resolve(socket);
    socket.onclose = () => reject(new Error("The daemon is not answering, or has refused another live session."));
  });
}

// `onLost` is called with an error if the daemon or the microphone goes before `finish` is called.
// `finish` turns the microphone off, and closes the session once all that was said has been transcribed.
export async function openLive(query, transcription, { onEvent, onLost, status, showError }) {
  if (!navigator.mediaDevices) throw new Error("A browser gives its microphone only to localhost or HTTPS.");
  const socket = await connect(query), context = new AudioContext();
  const send = (type, fields) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ type, ...fields }));
  const untranscribed = new Set(); // the ids of turns
  let stream = null, isFinishing = false;
  let unansweredUpdates = 2; // the first, and the one after the last commit, which is answered after all that came before it

  const stopTracks = () => stream?.getTracks().forEach((track) => track.stop());

  function close() {
    socket.onclose = socket.onmessage = null;
    stopTracks();
    context.close().catch(() => {}); // it may be closed already
    socket.close();
    sockets.delete(socket);
    if (!isFinishing || status.textContent === WAITING) status.textContent = "";
  }

  function finish() {
    isFinishing = true;
    status.textContent = WAITING;
    stopTracks();
    samples.port.postMessage("end");
  }

  function sendSound({ data }) {
    if (data) return send("input_audio_buffer.append", { audio: btoa(String.fromCharCode(...new Uint8Array(data))) });
    samples.port.onmessage = null;
    send("input_audio_buffer.commit");
    send("session.update", { session: {} });
  }

  function take(event) {
    if (event.type === "session.updated") unansweredUpdates -= 1;
    if (event.type === "input_audio_buffer.committed") untranscribed.add(event.item_id);
    if (event.type.endsWith("transcription.completed")) untranscribed.delete(event.item_id);
    if (event.error?.code !== "input_audio_buffer_commit_empty") onEvent(event);
    if (event.error?.event_id === "settings") unansweredUpdates -= 1;
    if (!unansweredUpdates && !untranscribed.size) close();
  }

  try {
    await context.audioWorklet.addModule("/page/samples.js");
    stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
    if (socket.readyState !== WebSocket.OPEN) throw new Error("The daemon closed the connection.");
  } catch (error) {
    close();
    throw error;
  }
  sockets.add(socket);
  socket.onmessage = ({ data }) => take(JSON.parse(data));
  socket.onclose = () => {
    close();
    if (isFinishing) showError(new Error("The daemon went before it had given the last words."));
    else onLost(new Error("The daemon closed the connection."));
  };
  stream.getAudioTracks()[0].onended = () => {
    finish();
    onLost(new Error("The microphone has been unplugged, or its permission withdrawn."));
  };
  const format = { type: "audio/pcm", rate: context.sampleRate };
  send("session.update", { event_id: "settings", session: { audio: { input: { format, transcription } } } });
  const samples = new AudioWorkletNode(context, "samples", { numberOfOutputs: 0 });
  samples.port.onmessage = sendSound;
  context.createMediaStreamSource(stream).connect(samples);
  return { send, finish };
}
