// A transcript's lines: they follow the player, are one stop for the Tab key, and can be corrected.
import { corrected } from "./corrections.js";
import { byId, clock, element } from "./dom.js";
import { playFrom } from "./media.js";

const DOUBTFUL = 0.5; // a word's probability
const MISSED = { no_text: "a voice gave no text", unclear: "sound that may be speech gave no text" };
const box = byId("transcript"), editor = byId("correction"), player = byId("player");
let segments = [], onCorrected, lines = [], chosen = null; // a line is { start, row, index }

function wordsOf({ text, words }) {
  const marked = ({ word, probability }) =>
    probability < DOUBTFUL ? [word.match(/^\s*/)[0], element("mark", { title: "Doubtful" }, word.trimStart())] : word;
  return words.map(({ word }) => word).join("") === text ? words.flatMap(marked) : [text];
}

function addLine(start, content, index, className = "") {
  const row = element("p", { tabIndex: -1, className }, element("time", {}, clock(start)), element("span", { dir: "auto" }, ...content));
  const line = { start, row, index }, at = lines.findLastIndex((other) => other.start <= start) + 1;
  box.insertBefore(row, lines[at]?.row ?? null);
  lines.splice(at, 0, line);
  row.onclick = () => {
    choose(line);
    if (getSelection().isCollapsed) playFrom(start);
  };
  if (!chosen) choose(line);
}

function choose(line) {
  if (!editor.hidden) return;
  if (chosen) chosen.row.tabIndex = -1;
  chosen = line;
  line.row.tabIndex = 0;
}

export const addSegment = (index) => addLine(segments[index].start, wordsOf(segments[index]), index);

export function addMissed(spans) {
  for (const [start, end, reason] of spans) addLine(start, [`Until ${clock(end)}, ${MISSED[reason]}.`], null, "missed");
}

// A correction is made in `list` itself, and then `onChange` is called.
export function showTranscript(list, onChange) {
  [segments, onCorrected, lines, chosen] = [list, onChange, [], null];
  editor.hidden = true;
  box.replaceChildren();
  list.forEach((_, index) => addSegment(index));
}

function edit() {
  if ((chosen?.index ?? null) === null || !editor.hidden) return;
  editor.hidden = false;
  byId("corrected").value = segments[chosen.index].text.trim();
  byId("corrected").focus();
}

function stopEditing() {
  editor.hidden = true;
  chosen.row.focus();
}

editor.onsubmit = (event) => {
  event.preventDefault();
  segments[chosen.index] = corrected(segments[chosen.index], byId("corrected").value);
  chosen.row.lastChild.replaceChildren(...wordsOf(segments[chosen.index]));
  stopEditing();
  onCorrected();
};

editor.onkeydown = (event) => {
  if (event.key === "Escape") stopEditing();
  if (event.key !== "Enter" || event.isComposing || event.target !== byId("corrected")) return;
  event.preventDefault();
  editor.requestSubmit();
};

byId("discard").onclick = stopEditing;
byId("correct").onclick = edit;

box.onkeydown = (event) => {
  const at = lines.indexOf(chosen);
  const next = lines[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: lines.length - 1 }[event.key]];
  if (next) {
    choose(next);
    chosen.row.focus();
  } else if (event.key === "Enter") playFrom(chosen.start);
  else if (event.key === " ") player.paused ? playFrom(player.currentTime) : player.pause();
  else if (event.key === "F2") edit();
  else return;
  event.preventDefault();
};

const isInView = (row) => row.offsetTop + row.offsetHeight > box.scrollTop && row.offsetTop < box.scrollTop + box.clientHeight;

// It follows the player only while the reader is looking at what is being played.
player.ontimeupdate = () => {
  const now = lines.findLast(({ start }) => start <= player.currentTime + 0.05)?.row, before = box.querySelector(".now");
  if (now === before) return;
  before?.classList.remove("now");
  now?.classList.add("now");
  const isLow = now && now.offsetTop + now.offsetHeight > box.scrollTop + box.clientHeight;
  if (isLow && before && isInView(before)) box.scrollTop = now.offsetTop - box.clientHeight / 3;
};
