// One of the database's stores, as every tab sees it.
//
// A tab never saves its own copy of a record. It saves an edit: a pure function from the record (undefined if there is
// none) to the new record (undefined to delete it). An edit is shown at once, and applied again to what is stored.
import { errorsIn, warnBeforeLeaving } from "./dom.js";
import { read, readAll, update, whenBlocked } from "./store.js";

const RETRY_MS = 3000;
const showError = errorsIn("storage-error"), failing = new Set();
let lastTime = 0;

// Ids sort in the order in which they were made.
export function newId() {
  lastTime = Math.max(Date.now(), lastTime + 1);
  return `${lastTime}-${Math.random()}`;
}

export class Records {
  #name;
  #onChange;
  #channel;
  #records = new Map(); // as stored, with the unsaved edits applied
  #unsaved = [];
  #isSaveDue = false;
  #queue; // reads and writes take turns, so that no edit is applied twice

  // `onChange` is given the ids of the records that may have changed, in this tab or another.
  constructor(name, onChange) {
    [this.#name, this.#onChange] = [name, onChange];
    const take = (records) => this.#take(new Map(records.map((record) => [record.id, record])));
    this.loaded = this.#queue = readAll(name).then(take, () => {}); // `#save` says so, once there is something to lose
    this.loadedOrBlocked = Promise.race([this.loaded, whenBlocked]);
    this.#channel = new BroadcastChannel(`wakeful-${name}`);
    this.#channel.onmessage = ({ data }) => this.#enqueue(() => this.#reread(data));
    warnBeforeLeaving(() => this.#unsaved.length);
  }

  get(id) {
    return this.#records.get(id);
  }

  all() {
    return [...this.#records.keys()].sort().map((id) => this.get(id));
  }

  add(record) {
    return this.#edit([record.id], () => record);
  }

  // Sets the fields that `fieldsFor(record)` gives, unless the record has been deleted. Resolves to what was saved.
  async change(id, fieldsFor) {
    return (await this.#edit([id], (record) => record && { ...record, ...fieldsFor(record) }))[0];
  }

  remove(ids) {
    return this.#edit(ids, () => undefined);
  }

  #edit(ids, edit) {
    const saved = ids.map((id) => new Promise((resolve) => this.#unsaved.push({ id, edit, resolve })));
    if (!this.#isSaveDue) this.#enqueue(() => this.#save());
    this.#isSaveDue = true;
    this.#show(new Map(ids.map((id) => [id, edit(this.get(id))])));
    return Promise.all(saved);
  }

  #enqueue(job) {
    this.#queue = this.#queue.then(job).catch(reportError);
  }

  async #save() {
    const changes = [...this.#unsaved];
    const results = await update(this.#name, changes).catch(() => null);
    if (results) failing.delete(this);
    else failing.add(this);
    showError(failing.size ? new Error("This browser cannot keep your latest work. Download it before you leave.") : null);
    if (results) this.#unsaved.splice(0, changes.length);
    this.#isSaveDue = this.#unsaved.length > 0;
    if (!results) return void setTimeout(() => this.#enqueue(() => this.#save()), RETRY_MS);
    if (this.#isSaveDue) this.#enqueue(() => this.#save());
    const stored = new Map(changes.map(({ id }, at) => [id, results[at]]));
    this.#channel.postMessage([...stored.keys()]);
    this.#take(stored);
    changes.forEach(({ resolve }, at) => resolve(results[at]));
  }

  async #reread(ids) {
    const stored = await read(this.#name, ids);
    this.#take(new Map(ids.map((id, at) => [id, stored[at]])));
  }

  #take(stored) {
    for (const { id, edit } of this.#unsaved) if (stored.has(id)) stored.set(id, edit(stored.get(id)));
    this.#show(stored);
  }

  #show(records) {
    for (const [id, record] of records) {
      if (record) this.#records.set(id, record);
      else this.#records.delete(id);
    }
    this.#onChange([...records.keys()]);
  }
}
