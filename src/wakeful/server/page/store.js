// Keeps transcripts, and the files that they play, in this browser alone.
const MAX_FILE_BYTES = 200e6;

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const opening = indexedDB.open("wakeful", 1);
opening.onupgradeneeded = () => ["transcripts", "files"].forEach((name) => opening.result.createObjectStore(name));
const database = settled(opening);

async function change(name, edit) {
  const transaction = (await database).transaction(name, "readwrite");
  edit(transaction.objectStore(name));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error); // as when the disk is full
  });
}

const reading = async (name) => (await database).transaction(name).objectStore(name);

// A recording is { id, name, segments, transcript, advice }. It has no `transcript` until it is complete.
export const keep = (recording) => change("transcripts", (store) => store.put(recording, recording.id));
export const keepFile = async (id, file) => file.size <= MAX_FILE_BYTES && change("files", (store) => store.put(file, id));
export const forget = (id) => Promise.all(["transcripts", "files"].map((name) => change(name, (store) => store.delete(id))));
export const kept = async () => settled((await reading("transcripts")).getAll());
export const keptFile = async (id) => settled((await reading("files")).get(id));
