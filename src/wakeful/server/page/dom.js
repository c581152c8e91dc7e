// The few helpers that every part of the page uses.

export const byId = (id) => document.getElementById(id);

// Text is only ever added as text, never as markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Gives a function that shows an error in one panel, or with no error clears it.
export function errorsIn(id) {
  return (error) => {
    byId(id).hidden = !error;
    byId(id).textContent = error?.message ?? "";
  };
}

// Follows what `add` puts in a log, unless the reader has scrolled up.
export function addToLog(log, add) {
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  add();
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

// A button that starts something and then stops it. It is never disabled, which would lose the focus.
// `start(onLost)` gives the function that stops it. `toggle` gives a function that stops it if it is on.
export function toggle(button, labelWhileOn, start, showError) {
  const label = button.textContent;
  let stop = null, isChanging = false;

  function reset(error) {
    stop = null;
    button.textContent = label;
    showError(error);
  }

  function turnOff() {
    if (!stop) return;
    stop();
    reset();
  }

  button.onclick = async () => {
    if (isChanging) return;
    if (stop) return turnOff();
    isChanging = true;
    showError();
    try {
      stop = await start(reset);
      button.textContent = labelWhileOn;
    } catch (error) {
      showError(error);
    }
    isChanging = false;
  };
  return turnOff;
}

// The browser asks before the page is closed or reloaded, while `wouldLoseWork()` holds.
export function warnBeforeLeaving(wouldLoseWork) {
  addEventListener("beforeunload", (event) => {
    if (wouldLoseWork()) event.preventDefault();
  });
}

export function saveAs(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(rest)}`;
}
