// A Realtime session that is sent the microphone's sound.
import { key } from "./api.js";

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

// `onLost` is called with an error if the daemon or the microphone goes. The microphone is then off.
export async function openLive(query, transcription, onEvent, onLost) {
  if (!navigator.mediaDevices) throw new Error("A browser gives its microphone only to localhost or HTTPS.");
  const socket = await connect(query), context = new AudioContext();
  const send = (type, fields) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ type, ...fields }));
  let stream = null;

  function mute() {
    stream?.getTracks().forEach((track) => track.stop());
    if (context.state !== "closed") context.close().catch(() => {}); // it may be closing already
  }

  function close() {
    socket.onclose = socket.onmessage = null;
    mute();
    socket.close();
  }

  function lose(message) {
    close();
    onLost(new Error(message));
  }

  try {
    await context.audioWorklet.addModule("/page/samples.js");
    stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
    if (socket.readyState !== WebSocket.OPEN) throw new Error("The daemon closed the connection.");
  } catch (error) {
    close();
    throw error;
  }
  socket.onmessage = ({ data }) => onEvent(JSON.parse(data));
  socket.onclose = () => lose("The daemon closed the connection.");
  stream.getAudioTracks()[0].onended = () => lose("The microphone has been unplugged, or its permission withdrawn.");
  const format = { type: "audio/pcm", rate: context.sampleRate };
  send("session.update", { session: { audio: { input: { format, transcription } } } });
  const samples = new AudioWorkletNode(context, "samples", { numberOfOutputs: 0 });
  samples.port.onmessage = ({ data }) =>
    send("input_audio_buffer.append", { audio: btoa(String.fromCharCode(...new Uint8Array(data))) });
  context.createMediaStreamSource(stream).connect(samples);
  return { send, mute, close };
}
