export const byId = (id) => document.getElementById(id);

export const spaced = (digits) => [...digits].join(" ");

/** The WebSocket that belongs to this page. */
export function openSocket() {
  const path = location.pathname.replace(/\/?$/, "/live");
  const socket = new WebSocket(location.origin.replace("http", "ws") + path);
  socket.binaryType = "arraybuffer";
  return socket;
}

/** Calls `onSamples` with 16-bit mono at the context's rate, until `stop` is called. */
export async function openMicrophone(context, onSamples, onEnded) {
  // The browser's own processing would change a voice from one moment to the next.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const stream = await navigator.mediaDevices.getUserMedia({ audio });
  await context.audioWorklet.addModule("/static/samples.js");
  const options = { channelCount: 1, channelCountMode: "explicit" };
  const node = new AudioWorkletNode(context, "samples", options);
  node.port.onmessage = (message) => onSamples(message.data);
  context.createMediaStreamSource(stream).connect(node).connect(context.destination);
  await context.resume();
  const [track] = stream.getTracks();
  track.onended = onEnded;
  return { stop: () => (track.stop(), node.port.close()) };
}
