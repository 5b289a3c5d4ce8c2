// Runs on the audio thread, and hands the microphone to the page 40 ms at a time.
const LENGTH = Math.round(sampleRate / 25);

registerProcessor("samples", class extends AudioWorkletProcessor {
  block = new Int16Array(LENGTH);
  filled = 0;

  process([[channel]]) {
    for (const sample of channel ?? []) {
      this.block[this.filled++] = Math.round(32767 * Math.max(-1, Math.min(1, sample)));
      if (this.filled === LENGTH) {
        this.port.postMessage(this.block.buffer);
        this.filled = 0;
      }
    }
    return true;
  }
});
