// A dropped file, and a transcript that follows its player.
import { byId, element, events, showError } from "./api.js";

const FORMATS = ["srt", "vtt", "txt"];
const player = byId("player"), transcript = byId("transcript"), progress = byId("progress");
let running, rows = [], urls = [];

function urlOf(blob) {
  urls.push(URL.createObjectURL(blob));
  return urls.at(-1);
}

const clock = (s) => `${Math.floor(s / 60)}:${String(Math.floor(s % 60)).padStart(2, "0")}`;

function addSegment({ start, text }) {
  const onclick = () => { player.currentTime = start; player.play().catch(showError); };
  const row = element("button", { onclick }, element("time", {}, clock(start)), text.trim());
  rows.push({ start, row });
  transcript.append(row);
}

function summary({ duration, processing_time, language, devices, warnings }) {
  const speed = `${Math.round(duration / processing_time)} times real time on ${devices.join(", ")}`;
  return [clock(duration), rows.length ? language : "no speech was found", speed, ...warnings].join(" · ");
}

async function transcribe(file) {
  running?.abort();
  const own = (running = new AbortController());
  urls.splice(0).forEach(URL.revokeObjectURL);
  rows = [];
  showError();
  transcript.replaceChildren();
  byId("downloads").replaceChildren();
  byId("file-status").textContent = file.name;
  Object.assign(player, { src: urlOf(file), hidden: false });
  progress.removeAttribute("value");
  progress.hidden = false;
  const form = new FormData();
  form.append("model", "whisper-1");
  form.append("file", file);
  FORMATS.forEach((format) => form.append("formats", format));
  try {
    for await (const event of events("/wakeful/transcribe", form, own.signal)) {
      if (event.type === "segment") addSegment(event);
      if (event.expected_seconds) progress.value = event.seconds / event.expected_seconds;
      if (event.type === "transcript") byId("file-status").append(` · ${summary(event)}`);
      for (const format of event.type === "files" ? FORMATS : []) {
        const download = `${file.name.replace(/\.[^.]*$/, "")}.${format}`;
        const href = urlOf(new Blob([event[format]], { type: "text/plain" }));
        byId("downloads").append(element("a", { href, download }, format.toUpperCase()));
      }
    }
  } catch (error) {
    error.name === "AbortError" || showError(new Error(error.message.replace("<stream>", () => file.name)));
  }
  if (running === own) progress.hidden = true;
}

player.ontimeupdate = () => {
  const now = rows.findLast(({ start }) => start <= player.currentTime + 0.05)?.row;
  const before = transcript.querySelector(".now");
  if (now === before) return;
  before?.classList.remove("now");
  now?.classList.add("now");
  if (now) transcript.scrollTo({ top: now.offsetTop - transcript.clientHeight / 3, behavior: "smooth" });
};

byId("file").onchange = ({ target }) => {
  if (target.files[0]) transcribe(target.files[0]);
  target.value = "";
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop" && event.dataTransfer.files[0]) transcribe(event.dataTransfer.files[0]);
  });
}
