// The recordings that this browser has, and the one that is shown.
//
// A recording is { id, name, segments, transcript, advice, names }. It has no `transcript` until it is complete.
import { byId, clock, errorsIn } from "./dom.js";
import { offerDownloads, rendered, updateDownloads } from "./downloads.js";
import { edit, editIn, isTyping, unsavedDrafts, updateEditor } from "./editor.js";
import { hasPicture, showMedia, showSubtitles } from "./media.js";
import { newId, Records } from "./records.js";
import { offerSpeakersFor, renameIn, updateSpeakers } from "./speakers.js";
import { keepFile, keptFile } from "./store.js";
import { clearTranscript, onChosen, onEditWanted, updateTranscript } from "./transcript.js";

const SAVE_MS = 1000;
const choice = byId("recordings"), showError = errorsIn("transcript-error");
const recordings = new Records("transcripts", refresh);
const files = new Map(), running = new Map(); // by id; a run is { segments, unlabelled, labelled, timer }, with the `segments` not yet saved
let subtitlings = 0; // answers may come out of order, and only the latest is shown
let shownId; // undefined until one has been chosen, and null if there is none

const shown = () => recordings.get(shownId);

function summary({ id, segments, transcript, advice }) {
  if (running.has(id)) return running.get(id).unlabelled.length ? "Transcribing… The speakers come at the end." : "Transcribing…";
  if (!transcript) return `Incomplete: it stops at ${clock(segments.at(-1)?.end ?? 0)}. Unless another tab is still at work on it, give the file again for the whole.`;
  const { duration, processing_time, language, devices, warnings, models = [] } = transcript;
  const heard = segments.length ? new Intl.DisplayNames("en", { type: "language" }).of(language ?? "und") : "no speech was found";
  const speed = `${Math.round(duration / processing_time)} times real time on ${devices.join(", ")}`;
  return [clock(duration), heard, ...models, speed, ...warnings, ...(advice ? [advice] : [])].join(" · ");
}

// It changes only what differs, so that an open menu stays open and a screen reader repeats nothing.
function describe() {
  const drafted = new Set(unsavedDrafts().map(({ recordingId }) => recordingId));
  const label = ({ id, name, transcript }) =>
    name + (transcript || running.has(id) ? "" : " (incomplete)") + (drafted.has(id) && id !== shownId ? " (being corrected)" : "");
  const options = recordings.all().map((each) => new Option(label(each), each.id));
  const isSame = options.length === choice.length && options.every((option, at) => option.isEqualNode(choice[at]));
  if (!isSame) choice.replaceChildren(...options);
  if (choice.value !== shownId) choice.value = shownId;
  byId("result").hidden = byId("result-tools").hidden = !shown();
  updateSpeakers(shown());
  updateDownloads(shown());
  const status = shown() ? summary(shown()) : "";
  if (byId("file-status").textContent !== status) byId("file-status").textContent = status;
}

async function subtitle() {
  const recording = shown();
  if (!recording?.segments.length || !hasPicture()) return;
  const asked = ++subtitlings, vtt = await rendered(recording, "vtt").catch(showError);
  if (vtt && asked === subtitlings && recording.id === shownId) showSubtitles(vtt);
}

async function show(id) {
  shownId = id;
  sessionStorage.setItem("shown", id);
  showError();
  showMedia(files.get(id));
  clearTranscript();
  if (shown()) updateTranscript(shown());
  updateEditor(id);
  describe();
  if (!id || files.has(id)) return;
  const file = await keptFile(id).catch(() => null);
  if (file && id === shownId) showMedia(file);
}

const showLatest = () => show(recordings.all().at(-1)?.id ?? null);

function refresh(ids) {
  for (const id of ids) if (!recordings.get(id)) files.delete(id);
  if (shownId === undefined) return;
  if (!shown()) return void showLatest();
  if (ids.includes(shownId) && updateTranscript(shown())) subtitle();
  updateEditor(shownId);
  describe();
}

// Gives the new recording's id. It does not take the place of a line that is being corrected.
export function begin(file, isShown) {
  const id = newId();
  files.set(id, file);
  running.set(id, { segments: [], unlabelled: [], labelled: [], timer: null });
  const added = recordings.add({ id, name: file.name, segments: [], transcript: null });
  added.then(() => keepFile(id, file)).catch(() => {}); // the player says so when it is missed
  if (!shown() || (isShown && !isTyping())) show(id);
  return id;
}

function saveRun(id, fields = {}) {
  const run = running.get(id), added = run.segments.splice(0);
  clearTimeout(run.timer);
  run.timer = null;
  return recordings.change(id, ({ segments }) => ({ segments: [...segments, ...added], ...fields }));
}

// Unlabelled text comes again with its speakers, and is replaced once all of that is here. If it has been corrected
// meanwhile, it is kept as a recording of its own.
function saveLabels(id) {
  const run = running.get(id), [unlabelled, labelled] = [run.unlabelled.splice(0), run.labelled.splice(0)];
  const letters = (segments) => segments.map(({ text }) => text).join("").replace(/\s/g, "");
  if (!labelled.length || letters(labelled).length < letters(unlabelled).length) return;
  saveRun(id);
  const earlier = recordings.get(id);
  if (earlier?.segments.some(({ text }, at) => text !== unlabelled[at].text))
    recordings.add({ ...earlier, id: newId(), name: `Corrected, without speakers: ${earlier.name}` });
  recordings.change(id, () => ({ segments: labelled }));
}

export function take(id, event) {
  const run = running.get(id);
  if (event.type === "advice") saveRun(id, { advice: event.message });
  if (event.type === "transcript") {
    saveLabels(id);
    saveRun(id, { transcript: event });
  }
  if (event.type === "segment" && run.unlabelled.length) return void run.labelled.push(event);
  if (event.type === "unlabelled") run.unlabelled.push(event);
  else if (event.type !== "segment") return;
  run.segments.push({ ...event, type: "segment" });
  run.timer ??= setTimeout(() => saveRun(id), recordings.get(id)?.segments.length ? SAVE_MS : 0);
}

// It waits for the last save, but not for long: a database that fails or is blocked has its own warning.
export async function end(id) {
  saveLabels(id);
  await Promise.race([saveRun(id), new Promise((resolve) => setTimeout(resolve, SAVE_MS))]);
  running.delete(id);
  describe();
  if (id === shownId && !shown().transcript) subtitle();
}

choice.onchange = () => show(choice.value);
byId("subtitle-style").onchange = subtitle;
byId("player").addEventListener("loadedmetadata", subtitle);
offerDownloads(shown, showError);
editIn(recordings, describe);
renameIn(recordings);
onEditWanted(edit);
onChosen((index) => offerSpeakersFor(shown(), index));

byId("remove").onclick = () => {
  if (!confirm(`Delete the transcript of ${shown().name} from this browser?`)) return;
  recordings.remove([shownId]);
  (shown() ? choice : byId("file")).focus();
};

recordings.loaded.then(() => {
  const earlier = sessionStorage.getItem("shown");
  if (shownId !== undefined) return;
  if (recordings.get(earlier)) show(earlier);
  else showLatest();
});
