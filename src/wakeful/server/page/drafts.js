// Corrections that have been typed and not saved. They are in localStorage, whose writes end before a tab can close.
//
// A draft is { id, recordingId, name, index, before, typed }, where `before` is the text of the line that it corrects.
// It never changes: more typing makes a new one, so two tabs that have opened one draft cannot overwrite each other.
import { warnBeforeLeaving } from "./dom.js";

const PREFIX = "draft:";
const unstored = new Map(); // those for which localStorage had no room

export function drafts() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX)).sort();
  return [...keys.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean), ...unstored.values()];
}

export function keepDraft(draft) {
  try {
    localStorage.setItem(PREFIX + draft.id, JSON.stringify(draft));
  } catch {
    unstored.set(draft.id, draft);
  }
}

export function forgetDraft({ id }) {
  localStorage.removeItem(PREFIX + id);
  unstored.delete(id);
}

warnBeforeLeaving(() => unstored.size);
