// An audio worklet that posts the microphone's first channel as blocks of 16-bit samples.
// Any message asks for the end: it posts what it still holds, and then null.
registerProcessor("samples", class extends AudioWorkletProcessor {
  block = new Int16Array(2048);
  count = 0;

  constructor() {
    super();
    this.port.onmessage = () => {
      if (this.count) this.port.postMessage(this.block.slice(0, this.count).buffer);
      this.port.postMessage(null);
    };
  }

  process([channels]) {
    for (const sample of channels[0] ?? []) {
      this.block[this.count++] = Math.max(-1, Math.min(1, sample)) * 32767;
      if (this.count < this.block.length) continue;
      this.port.postMessage(this.block.buffer);
      this.count = 0;
    }
    return true;
  }
});
