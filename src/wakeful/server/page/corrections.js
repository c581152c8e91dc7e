// Gives a segment new text, and keeps the times of the words that are unchanged at its two ends.

export function corrected(segment, typed) {
  const { words } = segment, text = (segment.text.startsWith(" ") ? " " : "") + typed.trim().replace(/\s+/g, " ");
  if (!typed.trim()) return { ...segment, text: "", words: [] };
  if (!words.length || text === segment.text) return { ...segment, text };
  let first = 0, end = words.length, middle = text;
  while (first < end && middle.startsWith(words[first].word)) middle = middle.slice(words[first++].word.length);
  while (first < end && middle.endsWith(words[end - 1].word)) middle = middle.slice(0, -words[--end].word.length);
  // New letters join the word before them, and new words share a neighbour's time.
  if (middle && first && (first === end || !middle.startsWith(" "))) middle = words[--first].word + middle;
  else if (middle && first === end) middle += words[end++].word;
  const changed = middle ? [{ word: middle, start: words[first].start, end: words[end - 1].end, probability: 1, speaker: segment.speaker }] : [];
  return { ...segment, text, words: [...words.slice(0, first), ...changed, ...words.slice(end)] };
}
