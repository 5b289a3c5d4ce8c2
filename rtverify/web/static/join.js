import { byId, openMicrophone, openSocket, spaced } from "./shared.js";

const STEPS = ["consent", "recording", "review", "sent", "failed"];
let step = "consent", microphone, socket, isTold = false;

function goTo(next) {
  step = next;
  for (const id of STEPS) byId(id).hidden = id !== step;
  byId(step).focus();
  if (step !== "recording") microphone?.stop();
}

function fail(why) {
  if (step === "sent" || step === "failed") return;
  byId("why").textContent = why;
  goTo("failed");
  socket?.close();
}

function show(message) {
  if ("level_db" in message) {
    byId("level").value = message.level_db;
    byId("done").value = message.done;
  } else if ("ask" in message) {
    byId("ask").textContent = message.ask;
    byId("digits").textContent = spaced(message.digits);
    if (!isTold) byId("tell").textContent = ""; // a remark stays for the question that follows it
    isTold = false;
  } else if ("tell" in message) {
    byId("tell").textContent = message.tell;
    isTold = true;
  } else if ("passed" in message) {
    byId("verdict").textContent = message.passed ? "You were recognised" : "You were not recognised";
    byId("advice").textContent = message.passed
      ? "Send your recording to finish."
      : "You can send your recording all the same, or start again somewhere quieter.";
    goTo("review");
  } else if ("sent" in message) {
    byId("next").href = message.next ?? "";
    byId("next").hidden = !message.next;
    byId("waiting").hidden = Boolean(message.next);
    goTo("sent");
  } else {
    fail(message.failed);
  }
}

byId("consent").onsubmit = async (event) => {
  event.preventDefault();
  goTo("recording");
  const context = new AudioContext();
  const send = (samples) => socket?.readyState === WebSocket.OPEN && socket.send(samples);
  try {
    microphone = await openMicrophone(context, send, () => fail("The microphone stopped."));
  } catch {
    return fail("The microphone could not be opened. Allow it for this page in your browser.");
  }
  navigator.wakeLock?.request().catch(() => {});
  socket = openSocket();
  socket.onopen = () => socket.send(JSON.stringify({ consent: true, rate: context.sampleRate }));
  socket.onmessage = ({ data }) => show(JSON.parse(data));
  socket.onclose = () => fail("The connection was lost.");
};

byId("send").onclick = () => {
  byId("send").disabled = true;
  socket.send(JSON.stringify({ send: true }));
};
