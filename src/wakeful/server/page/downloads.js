// The daemon writes each format, so that the page's files are the same as the command's.
import { formOf, request } from "./api.js";
import { byId, element, saveAs } from "./dom.js";

const FORMATS = ["txt", "md", "srt", "vtt", "tsv", "json"];

export async function rendered({ segments, transcript }, format) {
  const last = segments.at(-1);
  const partial = { type: "transcript", language: last?.language ?? null, duration: last?.end ?? 0, processing_time: 0, devices: [], untranscribed: [], warnings: ["partial"] };
  const file = new File([...segments, transcript ?? partial].map((event) => `${JSON.stringify(event)}\n`), "events");
  const body = formOf({ format, subtitle_style: byId("subtitle-style").value, file });
  const response = await request("/wakeful/render", { method: "POST", body });
  return new Blob([await response.arrayBuffer()], { type: format === "vtt" ? "text/vtt" : "text/plain" });
}

async function download(recording, format) {
  const stem = recording.name.replace(/(?<=.)\.[^.]*$/, "") + (recording.transcript ? "" : ".partial");
  saveAs(await rendered(recording, format), `${stem}.${format}`);
}

export function offerDownloads(shown, showError) {
  const onclick = (format) => () => download(shown(), format).then(() => showError(), showError);
  byId("downloads").append(...FORMATS.map((format) => element("button", { type: "button", onclick: onclick(format) }, format.toUpperCase())));
}
