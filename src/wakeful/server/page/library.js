// The recordings that this browser has, and the one that is shown.
import { byId, clock, errorsIn } from "./dom.js";
import { offerDownloads, rendered } from "./downloads.js";
import { hasPicture, showMedia, showSubtitles } from "./media.js";
import { forget, keep, keepFile, kept, keptFile } from "./store.js";
import { addMissed, addSegment, showTranscript } from "./transcript.js";

const SAVE_MS = 1000;
const choice = byId("recordings"), showError = errorsIn("transcript-error");
const recordings = new Map(), files = new Map(), running = new Set(); // by id
let shown = null, saving = null;

const save = (recording) =>
  recordings.has(recording.id) &&
  keep(recording).catch(() => showError(new Error("This browser cannot keep the transcript; download it before you leave.")));

function summary({ id, segments, transcript, advice }) {
  if (running.has(id)) return "Transcribing…";
  if (!transcript) return `Incomplete: it stops at ${clock(segments.at(-1)?.end ?? 0)}. Give the file again for the whole.`;
  const { duration, processing_time, language, devices, warnings } = transcript;
  const heard = segments.length ? new Intl.DisplayNames("en", { type: "language" }).of(language ?? "und") : "no speech was found";
  const speed = `${Math.round(duration / processing_time)} times real time on ${devices.join(", ")}`;
  return [clock(duration), heard, speed, ...warnings, ...(advice ? [advice] : [])].join(" · ");
}

function describe() {
  const label = ({ id, name, transcript }) => (transcript || running.has(id) ? name : `${name} (incomplete)`);
  choice.replaceChildren(...[...recordings.values()].map((each) => new Option(label(each), each.id, false, each === shown)));
  byId("result").hidden = !shown;
  byId("file-status").textContent = shown ? summary(shown) : "";
}

async function subtitle() {
  const recording = shown;
  if (!recording?.segments.length || !hasPicture()) return;
  const vtt = await rendered(recording, "vtt").catch(showError);
  if (vtt && recording === shown) showSubtitles(vtt);
}

async function show(recording) {
  shown = recording;
  sessionStorage.setItem("shown", recording?.id);
  showError();
  describe();
  showMedia(files.get(recording?.id));
  showTranscript(recording?.segments ?? [], () => {
    save(recording);
    subtitle();
  });
  addMissed(recording?.transcript?.untranscribed ?? []);
  if (!recording || files.has(recording.id)) return;
  const file = await keptFile(recording.id).catch(() => null);
  if (file && recording === shown) showMedia(file);
}

export function begin(file, isShown) {
  const id = `${Date.now()}-${Math.random()}`, recording = { id, name: file.name, segments: [], transcript: null };
  recordings.set(id, recording);
  files.set(id, file);
  running.add(id);
  save(recording);
  keepFile(id, file).catch(() => {}); // the player says so when it is missed
  if (isShown || !shown) show(recording);
  else describe();
  return recording;
}

export function take(recording, event) {
  if (event.type === "advice") recording.advice = event.message;
  if (event.type === "transcript") recording.transcript = event;
  if (event.type === "transcript" && recording === shown) addMissed(event.untranscribed);
  if (event.type !== "segment") return;
  recording.segments.push(event);
  if (recording === shown) addSegment(recording.segments.length - 1);
  saving ??= setTimeout(() => {
    saving = null;
    save(recording);
  }, SAVE_MS);
}

export async function end(recording) {
  await save(recording);
  running.delete(recording.id);
  describe();
  if (recording === shown) subtitle();
}

choice.onchange = () => show(recordings.get(choice.value));
byId("subtitle-style").onchange = subtitle;
byId("player").addEventListener("loadedmetadata", subtitle);
offerDownloads(() => shown, showError);

byId("remove").onclick = () => {
  if (!confirm(`Delete the transcript of ${shown.name} from this browser?`)) return;
  recordings.delete(shown.id);
  files.delete(shown.id);
  forget(shown.id).catch(showError);
  show([...recordings.values()].at(-1) ?? null);
  (shown ? choice : byId("file")).focus();
};

kept().then((earlier) => {
  for (const recording of earlier) if (!recordings.has(recording.id)) recordings.set(recording.id, recording);
  if (shown) describe();
  else show(recordings.get(sessionStorage.getItem("shown")) ?? earlier.at(-1) ?? null);
}, () => {}); // `save` says so, once there is something to lose
