// Plays a recording, with its subtitles if it has a picture.
import { byId, element } from "./dom.js";

const player = byId("player"), note = byId("player-note");

function say(text) {
  player.hidden = Boolean(text);
  note.textContent = text;
}

function clearSubtitles() {
  for (const track of player.querySelectorAll("track")) {
    URL.revokeObjectURL(track.src);
    track.remove();
  }
}

export function showMedia(file) {
  URL.revokeObjectURL(player.src);
  clearSubtitles();
  player.classList.remove("picture");
  player.removeAttribute("src");
  player.load();
  say(file ? "" : "The recording itself was not kept, so it cannot be played.");
  if (file) player.src = URL.createObjectURL(file);
}

export const hasPicture = () => player.videoWidth > 0;

export function showSubtitles(vtt) {
  clearSubtitles();
  const track = element("track", { kind: "captions", label: "Transcript", src: URL.createObjectURL(vtt) });
  player.appendChild(track).track.mode = "showing";
}

export function playFrom(seconds) {
  if (player.hidden) return;
  player.currentTime = seconds;
  player.play().catch(() => {}); // it was paused meanwhile, or `onerror` has said why
}

player.addEventListener("loadedmetadata", () => player.classList.toggle("picture", hasPicture()));
player.onerror = () => say("This browser cannot play this kind of file. Its transcript is not affected.");
