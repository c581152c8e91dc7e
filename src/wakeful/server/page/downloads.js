// The daemon writes each format, so that the page's files are the same as the command's.
import { formOf, request } from "./api.js";
import { byId, element, saveAs } from "./dom.js";
import { named } from "./speakers.js";

const FORMATS = ["txt", "md", "srt", "vtt", "tsv", "json", "rttm"];
const stemOf = ({ name }) => name.replace(/(?<=.)\.[^.]*$/, "");

export async function rendered(recording, format) {
  const { segments, transcript } = recording, last = segments.at(-1);
  const partial = { type: "transcript", language: last?.language ?? null, duration: last?.end ?? 0, processing_time: 0, devices: [], untranscribed: [], warnings: ["partial"] };
  const file = new File([...segments, transcript ?? partial].map((event) => `${JSON.stringify(named(recording, event))}\n`), "events");
  const body = formOf({ format, subtitle_style: byId("subtitle-style").value, name: stemOf(recording), file });
  const response = await request("/wakeful/render", { method: "POST", body });
  return new Blob([await response.arrayBuffer()], { type: format === "vtt" ? "text/vtt" : "text/plain" });
}

async function download(recording, format) {
  const stem = stemOf(recording) + (recording.transcript ? "" : ".partial");
  saveAs(await rendered(recording, format), `${stem}.${format}`);
}

export function offerDownloads(shown, showError) {
  const onclick = (format) => () => download(shown(), format).then(() => showError(), showError);
  byId("downloads").append(...FORMATS.map((format) => element("button", { type: "button", name: format, onclick: onclick(format) }, format.toUpperCase())));
}

// RTTM has nothing but the speakers' turns.
export function updateDownloads(recording) {
  byId("downloads").children.rttm.hidden = !recording?.transcript?.speaker_turns;
}
