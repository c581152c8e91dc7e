// Live captions, over the Realtime route.
import { byId, errorsIn, toggle } from "./dom.js";
import { openLive } from "./live.js";
import { Log } from "./log.js";

const status = byId("captions-status"), showError = errorsIn("captions-error");
const log = new Log("captions", byId("captions"), showError);

async function start(onLost) {
  const lines = new Map(); // the id of each item's line

  function take({ type, item_id, committed, tentative, error }) {
    if (error) showError(error);
    if (type !== "wakeful.tentative") return;
    if (log.get(lines.get(item_id))) log.append(lines.get(item_id), committed, { tentative });
    else if (committed || tentative) lines.set(item_id, log.add({ text: committed, tentative }));
  }

  const transcription = { language: byId("language").value };
  return (await openLive("tentative=true", transcription, { onEvent: take, onLost, status, showError })).finish;
}

toggle(byId("microphone"), "Stop the microphone", start, showError);
