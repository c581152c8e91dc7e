// The lines of the captions, the talk or the chat. They are kept, and shown in every tab, until the user clears them.
//
// A line is { id, role, text, tentative, note, isInterrupted, isUnfinished }. Only the tab that added it writes to it.
import { addToLog, byId, element, saveAs } from "./dom.js";
import { newId, Records } from "./records.js";

const SPEAKERS = { user: "You: ", assistant: "Assistant: " };

// Text that grows is appended, so that a selection stays and a screen reader reads only what is new.
function setText(node, text) {
  const before = node.textContent;
  if (!text.startsWith(before)) node.textContent = text;
  else if (text !== before) node.append(text.slice(before.length));
}

export class Log {
  #name;
  #box;
  #lines;
  #onRemoved;
  #rows = new Map();
  #own = new Set(); // the ids of the lines that this tab added

  // `name` is that of its store, and starts the ids of its buttons. `onRemoved` is called when any tab removes lines.
  constructor(name, box, showError, onRemoved = () => {}) {
    [this.#name, this.#box, this.#onRemoved] = [name, box, onRemoved];
    this.#lines = new Records(name, (ids) => addToLog(box, () => this.#draw(ids)));
    this.loaded = this.#lines.loadedOrBlocked;
    byId(`${name}-copy`).onclick = () => this.#copy().then(() => showError(), showError);
    byId(`${name}-download`).onclick = () => saveAs(new Blob([this.#text()], { type: "text/plain" }), `${name}.txt`);
    byId(`${name}-clear`).onclick = () => this.#clear();
  }

  get(id) {
    return this.#lines.get(id);
  }

  all() {
    return this.#lines.all();
  }

  // Gives the line's id.
  add(fields) {
    const line = { id: newId(), text: "", ...fields };
    this.#own.add(line.id);
    this.#lines.add(line);
    return line.id;
  }

  set(id, fields) {
    this.#lines.change(id, () => fields);
  }

  append(id, more, fields = {}) {
    this.#lines.change(id, ({ text }) => ({ text: text + more, ...fields }));
  }

  remove(ids) {
    this.#lines.remove(ids);
  }

  #clear() {
    const ids = [...this.#rows.keys()]; // so that a line which another tab is adding just now stays
    if (ids.length && confirm(`Clear the ${this.#name} from this browser?`)) this.remove(ids);
  }

  #text() {
    const words = ({ text, tentative = "" }) => (text + tentative).trim();
    return this.all().filter(words).map((line) => `${SPEAKERS[line.role] ?? ""}${words(line)}\n`).join("");
  }

  async #copy() {
    if (navigator.clipboard) return navigator.clipboard.writeText(this.#text());
    getSelection().selectAllChildren(this.#box);
    throw new Error("A browser gives its clipboard only to localhost or HTTPS. The text is selected, for you to copy.");
  }

  #draw(ids) {
    const gone = ids.filter((id) => this.#rows.has(id) && !this.get(id));
    for (const id of gone) {
      this.#rows.get(id).remove();
      this.#rows.delete(id);
    }
    for (const id of ids) if (this.get(id)) this.#drawLine(this.get(id));
    if (gone.length) this.#onRemoved();
  }

  #drawLine({ id, role, text, tentative = "", note, isInterrupted, isUnfinished }) {
    const row = this.#rows.get(id) ?? this.#addRow(id, role), [committed, rest] = row.children;
    setText(committed, text);
    setText(rest, tentative);
    row.classList.toggle("interrupted", Boolean(isInterrupted));
    const remark = isUnfinished && !this.#own.has(id) ? "Unfinished" : note;
    if (remark) setText(row.children[2] ?? row.appendChild(element("small", {})), remark);
  }

  #addRow(id, role = "") {
    const row = element("p", { className: role, dir: "auto" }, element("span", {}), element("span", { className: "tentative" }));
    row.dataset.id = id;
    let previous = this.#box.lastElementChild;
    while (previous && previous.dataset.id > id) previous = previous.previousElementSibling;
    this.#box.insertBefore(row, previous ? previous.nextSibling : this.#box.firstChild);
    this.#rows.set(id, row);
    return row;
  }
}
