import { byId, openMicrophone, openSocket, spaced } from "./shared.js";

const WORDS = {
  say: "Say these digits",
  again: "Again, with these",
  speak: "Speak now",
  welcome: "Welcome",
  "not-recognised": "Not recognised",
  "please-wait": "Please wait",
  closed: "This door is not connected",
};
const RESULT_MS = 4000, ASKING_MS = 60000, TYPING_MS = 8000, RETRY_MS = 2000;
let socket, context, timer, typed = "";

function display(kind, digits = "", forMs = 0) {
  byId("display").className = `card centred ${kind}`;
  byId("message").textContent = WORDS[kind] ?? byId("display").dataset.idle;
  byId("digits").textContent = digits;
  clearTimeout(timer);
  if (forMs) timer = setTimeout(() => ((typed = ""), display("idle")), forMs);
}

function send(data) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(data);
}

async function play(wav) {
  const source = new AudioBufferSourceNode(context, { buffer: await context.decodeAudioData(wav) });
  source.connect(context.destination);
  source.start();
}

function connect() {
  socket = openSocket();
  socket.onopen = () => (send(JSON.stringify({ rate: context.sampleRate })), display("idle"));
  socket.onclose = () => (display("closed"), setTimeout(connect, RETRY_MS));
  socket.onmessage = ({ data }) => {
    if (typeof data !== "string") return play(data);
    const { show, digits } = JSON.parse(data);
    display(show, spaced(digits ?? ""), digits === undefined ? RESULT_MS : ASKING_MS);
  };
}

function press(key) {
  if (socket?.readyState !== WebSocket.OPEN) return;
  if (byId("display").matches(".say, .again, .speak")) return; // which would hide the prompt
  if (key === "Anyone") send("{}");
  else if (key === "Enter" && typed) send(JSON.stringify({ card: typed }));
  if (key === "Backspace") typed = typed.slice(0, -1);
  else typed = key.length === 1 ? (typed + key).slice(0, 64) : "";
  display("idle", "•".repeat(Math.min(typed.length, 10)), TYPING_MS);
}

byId("keypad").onclick = ({ target }) => target.value && press(target.value);

// A USB card reader types its number, and then Enter.
document.onkeydown = (event) => {
  const isOurs = /^([0-9a-z]|Backspace|Escape)$/i.test(event.key) || (event.key === "Enter" && typed);
  if (!isOurs || event.ctrlKey || event.metaKey || event.altKey) return;
  const isOnKeypad = event.key === "Enter" && event.target.matches(".keypad :focus-visible");
  if (isOnKeypad) return;
  event.preventDefault();
  document.activeElement.blur();
  press(event.key);
};

byId("start").onclick = async () => {
  context ??= new AudioContext();
  try {
    if (byId("start").dataset.hears) await openMicrophone(context, send, () => location.reload());
  } catch {
    byId("message").textContent = "Allow the microphone for this page, and start again";
    return;
  }
  byId("start").hidden = true;
  byId("keypad").hidden = false;
  document.onvisibilitychange = () => navigator.wakeLock?.request().catch(() => {});
  document.onvisibilitychange();
  connect();
};
