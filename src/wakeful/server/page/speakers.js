// The names that the user gives to a recording's speakers, and the speaker that they give to a line.
// A recording's `names` has them by the daemon's labels, which stay in its segments.
import { byId, element } from "./dom.js";

const MAX_NAME_CHARACTERS = 100;
const box = byId("names"), choice = byId("line-speaker");
let recordings, drawn = null; // the recording and the labels that the fields are for
let line = null; // the chosen one, as { id, index } of its recording and segment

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

// `index` is the chosen line's segment's, or null.
export function offerSpeakersFor(recording, index) {
  line = { id: recording.id, index };
  showChoice(recording);
}

function showChoice(recording) {
  const speaker = recording?.segments[line?.index]?.speaker;
  choice.disabled = !speaker;
  if (choice.value !== speaker) choice.value = speaker ?? "";
}

choice.onchange = () => {
  const { id, index } = line, speaker = choice.value;
  const given = (segment) => ({ ...segment, speaker, words: segment.words.map((word) => ({ ...word, speaker })) });
  recordings.change(id, ({ segments }) => ({ segments: segments.with(index, given(segments[index])) }));
};

// Call it when another recording is shown, and when the one that is shown changes.
export function updateSpeakers(recording) {
  const said = [...(recording?.transcript?.speaker_turns ?? []), ...(recording?.segments ?? [])];
  const labels = [...new Set(said.map(({ speaker }) => speaker).filter(Boolean))], wanted = JSON.stringify([recording?.id, labels]);
  byId("speakers").hidden = !labels.length;
  if (wanted !== drawn) {
    drawn = wanted;
    box.replaceChildren(...labels.map((label) => field(recording.id, label)));
    choice.replaceChildren(...labels.map((label) => new Option(label, label)));
    byId("renamed").textContent = "";
  }
  for (const input of box.querySelectorAll("input")) {
    const name = nameOf(recording, input.name), isTyping = input === document.activeElement && document.hasFocus();
    if (!isTyping) input.value = name === input.name ? "" : name;
  }
  for (const option of choice.options) option.text = nameOf(recording, option.value);
  showChoice(recording);
}
