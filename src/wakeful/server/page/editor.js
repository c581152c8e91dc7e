// The form in which a line is corrected. What is typed stays a draft until it has been saved or discarded.
import { corrected } from "./corrections.js";
import { byId } from "./dom.js";
import { drafts, forgetDraft, keepDraft } from "./drafts.js";
import { newId } from "./records.js";
import { chooseSegment, focusChosen } from "./transcript.js";

const form = byId("correction"), field = byId("corrected"), note = byId("correction-note");
const saving = new Set(); // the ids of drafts
let recordings, onDraftsChange, shownId;
let draft = null; // the one in the form; it has no id until something is typed
let typedHere = null; // the id of the last draft that was typed in this tab

export const isTyping = () => Boolean(draft?.id);
export const unsavedDrafts = () => drafts().filter(({ id }) => !saving.has(id));

const segmentOf = ({ recordingId, index }) => recordings.get(recordingId)?.segments[index];
const isApplied = ({ typed }, segment) => Boolean(segment) && corrected(segment, typed).text === segment.text;

export function editIn(records, onChange) {
  [recordings, onDraftsChange] = [records, onChange];
}

function open(opened) {
  draft = opened;
  form.hidden = !draft;
  if (draft) field.value = draft.typed;
  if (draft && draft.recordingId === shownId && segmentOf(draft)) chooseSegment(draft.index);
  warn();
}

function warn() {
  const segment = draft && segmentOf(draft);
  let warning = "";
  if (draft && !segment) warning = `The transcript of ${draft.name} has been deleted. Copy what you need of this text, and then discard it.`;
  else if (draft && segment.text !== draft.before) warning = `Another tab has changed this line to “${segment.text.trim()}”.`;
  if (note.textContent !== warning) note.textContent = warning;
}

// The next draft of the recording that is shown, or else one whose recording has been deleted.
function openNext() {
  for (const each of unsavedDrafts()) if (isApplied(each, segmentOf(each))) forgetDraft(each);
  const left = unsavedDrafts();
  open(left.find(({ recordingId }) => recordingId === shownId) ?? left.find((each) => !segmentOf(each)) ?? null);
}

// Call it when another recording is shown, and when the one that is shown changes.
export function updateEditor(recordingId) {
  if (recordingId === shownId) return warn();
  shownId = recordingId;
  if (isTyping() && !segmentOf(draft)) warn();
  else openNext();
}

export function edit(index) {
  if (!draft && index !== null) {
    const { name, segments } = recordings.get(shownId), before = segments[index].text;
    open({ recordingId: shownId, name, index, before, typed: before.trim() });
  }
  if (draft) field.focus();
}

function keepTyped() {
  const earlier = draft;
  typedHere = newId();
  draft = { ...earlier, id: typedHere, typed: field.value };
  keepDraft(draft);
  forgetDraft(earlier);
  onDraftsChange();
}

function close() {
  openNext();
  onDraftsChange();
  if (draft) field.focus();
  else focusChosen();
}

function discard() {
  forgetDraft(draft);
  close();
}

// The line is replaced only if it still has the text that the user saw. Otherwise the draft opens again.
async function save(submitted) {
  const { id, recordingId, index, before, typed } = submitted;
  saving.add(id);
  const saved = recordings.change(recordingId, ({ segments }) =>
    segments[index].text === before ? { segments: segments.with(index, corrected(segments[index], typed)) } : {});
  close();
  if (isApplied(submitted, (await saved)?.segments[index])) forgetDraft(submitted);
  else keepDraft(submitted);
  saving.delete(id);
  if (!draft) openNext();
  onDraftsChange();
}

form.onsubmit = (event) => {
  event.preventDefault();
  const segment = segmentOf(draft);
  if (!isTyping() || isApplied(draft, segment)) return discard();
  if (!segment) return;
  if (segment.text !== draft.before) {
    if (!confirm(`Another tab has changed this line to “${segment.text.trim()}”. Replace that with your text?`)) return;
    draft = { ...draft, before: segment.text };
  }
  save(draft);
};

form.onkeydown = (event) => {
  if (event.isComposing) return;
  if (event.key === "Escape") discard();
  if (event.key !== "Enter" || event.target !== field) return;
  event.preventDefault();
  form.requestSubmit();
};

field.oninput = keepTyped;
byId("discard").onclick = discard;

// Another tab may have opened the same draft, and then changed, saved or discarded it. The tab that typed it keeps it.
addEventListener("storage", () => {
  if (isTyping() && !drafts().some(({ id }) => id === draft.id)) {
    if (draft.id === typedHere) keepDraft(draft);
    else openNext();
  }
  onDraftsChange();
});
