// Plays an answer's pieces of 24 kHz PCM back to back, and knows how much of it has been heard.
const RATE = 24000, LEAD_SECONDS = 0.03;

export class Player {
  // At the sound's own rate and on whole samples, the pieces join without a click.
  #context = new AudioContext({ sampleRate: RATE });
  #pieces = []; // of the answers that may still be playing; `start` and `length` count samples
  #end = 0;

  play(item, base64) {
    const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
    const samples = Float32Array.from(new Int16Array(bytes.buffer), (level) => level / 32768);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    const now = this.#context.currentTime * RATE, isPlaying = this.#end > now;
    if (!isPlaying) this.#pieces = this.#pieces.filter((piece) => piece.item === item);
    const start = isPlaying ? this.#end : Math.ceil(now + LEAD_SECONDS * RATE);
    source.connect(this.#context.destination);
    source.start(start / RATE);
    this.#pieces.push({ item, source, start, length: samples.length });
    this.#end = start + samples.length;
  }

  // Silences it. Returns the milliseconds that were heard of each item that was cut short.
  stop() {
    const now = this.#context.currentTime * RATE, heard = new Map();
    const cut = new Set(this.#pieces.filter(({ start, length }) => start + length > now).map(({ item }) => item));
    for (const { item, source, start, length } of this.#pieces.splice(0)) {
      source.stop();
      const played = Math.max(0, Math.min(length, now - start));
      if (cut.has(item)) heard.set(item, (heard.get(item) ?? 0) + (1000 * played) / RATE);
    }
    this.#end = 0;
    return heard;
  }

  close() {
    this.#context.close();
  }
}
