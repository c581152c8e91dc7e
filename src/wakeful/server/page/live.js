// A Realtime session that is sent the microphone's sound.
import { key, showError } from "./api.js";

// `onLost` is called if the daemon ends the session.
export async function openLive(query, onEvent, onLost) {
  if (!navigator.mediaDevices) throw new Error("A browser gives its microphone only to localhost or HTTPS.");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
  const context = new AudioContext();
  await context.audioWorklet.addModule("/page/samples.js");
  const protocols = ["realtime", ...(key() ? [`openai-insecure-api-key.${key()}`] : [])];
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/v1/realtime?${query}`, protocols);
  const send = (type, fields) => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ type, ...fields }));
  socket.onmessage = ({ data }) => onEvent(JSON.parse(data));
  socket.onclose = () => {
    onLost();
    showError(new Error("The daemon closed the connection."));
  };
  stream.getAudioTracks()[0].onended = () => {
    onLost();
    showError(new Error("The microphone has been unplugged, or its permission withdrawn."));
  };
  socket.onopen = () => {
    const format = { type: "audio/pcm", rate: context.sampleRate };
    send("session.update", { session: { audio: { input: { format } } } });
    const samples = new AudioWorkletNode(context, "samples", { numberOfOutputs: 0 });
    samples.port.onmessage = ({ data }) =>
      send("input_audio_buffer.append", { audio: btoa(String.fromCharCode(...new Uint8Array(data))) });
    context.createMediaStreamSource(stream).connect(samples);
  };
  function close(afterMs = 0) {
    socket.onclose = socket.onopen = null;
    stream.getTracks().forEach((track) => track.stop());
    context.close();
    setTimeout(() => socket.close(), afterMs);
  }
  return { send, close };
}
