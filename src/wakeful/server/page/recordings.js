// Takes files, and has them transcribed one after another.
import { events, formOf } from "./api.js";
import { onReady, whenReady } from "./daemon.js";
import { byId, errorsIn, warnBeforeLeaving } from "./dom.js";
import { begin, end, take } from "./library.js";

const MAX_LISTED_SPEAKERS = 20;
const progress = byId("progress"), language = byId("language"), showError = errorsIn("recording-error");
const labels = byId("label-speakers"), speakerCount = byId("speaker-count");
const waiting = [], failures = [];
let running = null, timesWords = true;

onReady((_, abilities) => {
  const names = Object.entries(abilities?.languages ?? {}).sort(([, a], [, b]) => a.localeCompare(b)), chosen = language.value;
  language.replaceChildren(new Option("Detect it", ""), ...names.map(([code, name]) => new Option(name, code, false, code === chosen)));
  byId("translate").disabled = !abilities?.translates;
  byId("translate").checked &&= Boolean(abilities?.translates);
  timesWords = Boolean(abilities?.times_words);
});

function showWork(name) {
  const focused = document.activeElement;
  if (focused === byId("cancel-all") && !waiting.length) byId("cancel").focus();
  if (byId("work").contains(focused) && !name) byId("file").focus();
  byId("work").hidden = !name;
  byId("cancel-all").hidden = !waiting.length;
  byId("work-status").textContent = name ? name + (waiting.length ? `, and ${waiting.length} more` : "") : "";
}

// A file is listed only once the daemon has accepted it, so a refusal leaves the page as it was.
async function transcribe({ file, options, isFirst }, signal) {
  let id = null;
  try {
    await Promise.race([whenReady(), new Promise((resolve) => (signal.onabort = resolve))]);
    const form = formOf({ model: "whisper-1", advice: "yes", options: JSON.stringify({ ...options, word_timestamps: timesWords }), file });
    for await (const event of events("/wakeful/transcribe", form, signal)) {
      id ??= begin(file, isFirst);
      if (event.expected_seconds) progress.value = event.seconds / event.expected_seconds;
      take(id, event);
    }
  } catch (error) {
    if (signal.aborted) return;
    const named = error.message.replace(/<stream>(\.\w+)?/, () => file.name);
    failures.push(named.includes(file.name) ? named : `${file.name}: ${named}`);
    showError(new Error(failures.join("\n")));
  } finally {
    if (id) await end(id);
  }
}

async function add(files) {
  const options = { language: language.value || null, task: byId("translate").checked ? "translate" : "transcribe" };
  if (labels.checked) Object.assign(options, { speakers: true, speaker_count: Number(speakerCount.value) || null });
  waiting.push(...[...files].map((file, at) => ({ file, options, isFirst: !at && !running })));
  if (running) return showWork(running.name);
  failures.length = 0;
  showError();
  while (waiting.length) {
    const next = waiting.shift();
    running = Object.assign(new AbortController(), { name: next.file.name });
    progress.removeAttribute("value");
    showWork(running.name);
    await transcribe(next, running.signal);
  }
  running = null;
  showWork(null);
}

for (let count = 1; count <= MAX_LISTED_SPEAKERS; count++) speakerCount.add(new Option(count));
labels.onchange = () => (byId("how-many").hidden = !labels.checked);
addEventListener("pageshow", labels.onchange); // a browser may restore the tick

byId("cancel").onclick = () => running?.abort();

byId("cancel-all").onclick = () => {
  waiting.length = 0;
  running?.abort();
};

byId("file").onchange = ({ target }) => {
  add(target.files);
  target.value = "";
};

for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") add(event.dataTransfer.files);
  });
}

warnBeforeLeaving(() => running);
