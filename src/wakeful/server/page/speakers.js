// The names that the user gives to a recording's speakers. Its `names` has them by the daemon's labels, which stay as they are.
import { byId, element } from "./dom.js";

const MAX_NAME_CHARACTERS = 100;
const box = byId("names");
let recordings, drawn = null; // the recording and the labels that the fields are for

export const nameOf = ({ names }, label) => names?.[label] ?? label;

// A segment or a transcript, with names in the place of its labels.
export function named(recording, event) {
  const renamed = (said) => (said.speaker ? { ...said, speaker: nameOf(recording, said.speaker) } : said);
  const parts = ["words", "speaker_turns"].filter((part) => event[part]);
  return { ...renamed(event), ...Object.fromEntries(parts.map((part) => [part, event[part].map(renamed)])) };
}

export function renameIn(records) {
  recordings = records;
}

// Each key is saved, so that a tab that is closed loses nothing. An empty field gives the label back.
function field(id, label) {
  const input = element("input", { name: label, maxLength: MAX_NAME_CHARACTERS, dir: "auto", autocomplete: "off" });
  input.oninput = () => {
    const name = input.value.replace(/[\s\p{Cc}]+/gu, " ").trim() || label;
    recordings.change(id, ({ names }) => ({ names: { ...names, [label]: name } }));
  };
  input.onchange = () => (byId("renamed").textContent = `${label} is shown as ${nameOf(recordings.get(id) ?? {}, label)}.`);
  return element("label", {}, label, input);
}

// Call it when another recording is shown, and when the one that is shown changes.
export function updateSpeakers(recording) {
  const said = [...(recording?.segments ?? []), ...(recording?.transcript?.speaker_turns ?? [])];
  const labels = [...new Set(said.map(({ speaker }) => speaker).filter(Boolean))], wanted = JSON.stringify([recording?.id, labels]);
  byId("speakers").hidden = !labels.length;
  if (wanted !== drawn) {
    drawn = wanted;
    box.replaceChildren(...labels.map((label) => field(recording.id, label)));
    byId("renamed").textContent = "";
  }
  for (const input of box.querySelectorAll("input")) {
    const name = nameOf(recording, input.name), isTyping = input === document.activeElement && document.hasFocus();
    if (!isTyping) input.value = name === input.name ? "" : name;
  }
}
