// The browser's database. It holds transcripts, the files that they play, and the lines of each log.
import { byId } from "./dom.js";

const STORES = ["transcripts", "files", "captions", "talk", "chat"];
const MAX_FILE_BYTES = 200e6, SLOW_OPEN_MS = 2000;

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

// It does not open while a tab has version 1 open. Such a tab saves whole copies, which would undo this one's changes.
const opening = indexedDB.open("wakeful", 2);
opening.onupgradeneeded = () => {
  for (const name of STORES) if (!opening.result.objectStoreNames.contains(name)) opening.result.createObjectStore(name);
};
const database = settled(opening).then((opened) => Object.assign(opened, { onversionchange: () => opened.close() }));

// Resolves only if the database is slow to open. A timer is used, since only the first tab that waits gets a `blocked` event.
export const whenBlocked = new Promise((resolve) => {
  const timer = setTimeout(() => {
    byId("blocked").hidden = false;
    resolve();
  }, SLOW_OPEN_MS);
  database.catch(() => {}).then(() => {
    clearTimeout(timer);
    byId("blocked").hidden = true;
  });
});

// `work` is given the stores that are named. It may await only their requests, or the transaction would end.
async function inTransaction(names, mode, work) {
  const transaction = (await database).transaction(names, mode);
  const committed = new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error); // as when the disk is full
  });
  const working = work(...names.map((name) => transaction.objectStore(name))).catch((error) => {
    if (!transaction.error) transaction.abort();
    throw error;
  });
  return (await Promise.all([working, committed]))[0];
}

export const readAll = (name) => inTransaction([name], "readonly", (store) => settled(store.getAll()));

export const read = (name, ids) =>
  inTransaction([name], "readonly", (store) => Promise.all(ids.map((id) => settled(store.get(id)))));

// Applies each { id, edit } to the record as it is stored now, all in one transaction. Gives the record after each edit.
export const update = (name, changes) =>
  inTransaction(name === "transcripts" ? [name, "files"] : [name], "readwrite", async (store, files) => {
    const records = new Map(), results = [];
    for (const { id, edit } of changes) {
      records.set(id, edit(records.has(id) ? records.get(id) : await settled(store.get(id))));
      results.push(records.get(id));
    }
    for (const [id, record] of records) {
      if (record) store.put(record, id);
      else for (const holder of [store, files]) holder?.delete(id);
    }
    return results;
  });

export const keepFile = (id, file) =>
  inTransaction(["transcripts", "files"], "readwrite", async (transcripts, files) => {
    if (file.size <= MAX_FILE_BYTES && (await settled(transcripts.count(id)))) files.put(file, id);
  });

export const keptFile = async (id) => (await read("files", [id]))[0];
