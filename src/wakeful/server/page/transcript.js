// A transcript's lines: they follow the player, and are one stop for the Tab key.
import { byId, clock, element } from "./dom.js";
import { playFrom } from "./media.js";
import { nameOf } from "./speakers.js";

const DOUBTFUL = 0.5; // a word's probability
const MISSED = { no_text: "a voice gave no text", unclear: "sound that may be speech gave no text" };
const box = byId("transcript"), editor = byId("correction"), player = byId("player");
let lines = [], chosen = null; // a line is { start, row, index }, where `index` is its segment's, or null
let drawn = []; // each segment's { line, text, name }, where `name` is the element that shows its speaker
let isComplete = false, onEdit, onChoice;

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
    if (editor.hidden) choose(line);
    if (getSelection().isCollapsed) playFrom(start);
  };
  if (!chosen) choose(line);
  return line;
}

function choose(line) {
  if (chosen) chosen.row.tabIndex = -1;
  chosen = line;
  line.row.tabIndex = 0;
  onChoice(line.index);
}

export const chooseSegment = (index) => choose(drawn[index].line);
export const focusChosen = () => (chosen?.row ?? byId("file")).focus();

export function clearTranscript() {
  [lines, chosen, drawn, isComplete] = [[], null, [], false];
  box.replaceChildren();
}

// Returns whether the line had another name.
function showName(own, name) {
  const earlier = own.name?.textContent;
  if (!own.name) own.line.row.lastChild.before((own.name = element("b", { dir: "auto" })));
  if (earlier !== name) own.name.textContent = name;
  return Boolean(earlier) && earlier !== name;
}

// Speakers divide the text into other lines. The reader keeps their place.
function redraw(recording) {
  const { start } = chosen, { scrollTop } = box, hadFocus = box.contains(document.activeElement);
  clearTranscript();
  updateTranscript(recording);
  choose(lines.findLast((line) => line.start <= start) ?? lines[0]);
  box.scrollTop = scrollTop;
  if (hadFocus) focusChosen();
  return true;
}

// Draws what is new in the recording. Returns whether a line was corrected or renamed, or the transcript became complete.
export function updateTranscript(recording) {
  const { segments, transcript } = recording;
  if (drawn.length && !drawn[0].name && segments[0].speaker) return redraw(recording);
  let isRevised = false;
  segments.forEach((segment, index) => {
    drawn[index] ??= { line: addLine(segment.start, wordsOf(segment), index), text: segment.text };
    if (segment.speaker && showName(drawn[index], nameOf(recording, segment.speaker))) isRevised = true;
    if (drawn[index].text === segment.text) return;
    drawn[index].text = segment.text;
    drawn[index].line.row.lastChild.replaceChildren(...wordsOf(segment));
    isRevised = true;
  });
  if (isComplete || !transcript) return isRevised;
  for (const [start, end, reason] of transcript.untranscribed) addLine(start, [`Until ${clock(end)}, ${MISSED[reason]}.`], null, "missed");
  isComplete = true;
  return true;
}

// `listener` is given the index of the chosen line's segment, or null, when the user asks to correct it.
export function onEditWanted(listener) {
  onEdit = listener;
}

// `listener` is given the same whenever a line is chosen.
export function onChosen(listener) {
  onChoice = listener;
}

const edit = () => onEdit(chosen?.index ?? null);
byId("correct").onclick = edit;

box.onkeydown = (event) => {
  const at = lines.indexOf(chosen);
  const next = lines[{ ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: lines.length - 1 }[event.key]];
  if (next) {
    if (editor.hidden) choose(next);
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
