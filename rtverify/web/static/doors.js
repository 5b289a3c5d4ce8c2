import { openSocket, spaced } from "./shared.js";

const WIDTH = 400, HEIGHT = 150, MARGIN = 22, RETRY_MS = 2000;
const STATES = { idle: "ready", lost: "no daemon", absent: "not served" };
const cards = new Map([...document.querySelectorAll("[data-door]")].map((card) => [card.dataset.door, card]));
const looks = new Map();

function showState(card, { state, fault, level_db }) {
  const badge = card.querySelector(".state");
  badge.className = `badge state ${state}`;
  badge.textContent = STATES[state] ?? state;
  card.querySelector("p.fault").hidden = !fault;
  card.querySelector("p.fault").textContent = fault ?? "";
  card.querySelector("meter").value = level_db ?? -80;
  card.querySelector(".level span").textContent = level_db == null ? "" : `${Math.round(level_db)} dBFS`;
}

/** The LLR and both thresholds, against the time since the door began to listen. */
function draw(card, points) {
  const values = points.flatMap((point) => [point.llr, point.upper, point.lower]);
  const top = Math.max(...values), span = top - Math.min(...values) || 1;
  const last = points.at(-1), seconds = Math.max(5, 1.05 * last.audio_seconds);
  const x = (point) => (WIDTH * point.audio_seconds) / seconds;
  const y = (value) => MARGIN + ((HEIGHT - 2 * MARGIN) * (top - value)) / span;
  for (const line of ["llr", "upper", "lower"]) {
    const path = points.map((point) => `${x(point)},${y(point[line])}`);
    if (line !== "llr") path.unshift(`0,${y(points[0][line])}`), path.push(`${WIDTH},${y(last[line])}`);
    card.querySelector(`.${line}`).setAttribute("points", path.join(" "));
  }
  card.querySelector("circle").setAttribute("cx", x(last));
  card.querySelector("circle").setAttribute("cy", y(last.llr));
  card.querySelector(".figure").textContent = `LLR ${last.llr.toFixed(1)}, needs ${last.upper.toFixed(1)}`;
}

function follow(topic, event) {
  const card = cards.get(event.door), who = event.speaker || "Somebody";
  if (!card) return;
  const tell = (story) => (card.querySelector(".story").textContent = story);
  if (topic === "attempt") {
    looks.set(card, []);
    card.querySelector(".llr").removeAttribute("points");
    card.querySelector("circle").setAttribute("cx", -9);
    card.querySelector(".figure").textContent = "";
    tell(event.prompt ? `${who} is to say ${spaced(event.prompt)}.` : `${who} is speaking.`);
  } else if (topic === "prompt") {
    tell(`${who} is asked again, for ${spaced(event.prompt)}.`);
  } else if (topic === "progress" && event.llr !== null) {
    looks.set(card, [...(looks.get(card) ?? []), event]);
    draw(card, looks.get(card));
  } else if (topic === "decision") {
    tell(event.decision === "accept" ? `${who} was accepted.` : `${who} was rejected: ${event.reason.replaceAll("_", " ")}.`);
  } else if (topic === "refusal" && event.error !== "busy") {
    tell(`${who} was refused: ${event.error.replaceAll("_", " ")}.`);
  }
}

function connect() {
  const socket = openSocket();
  const showAll = (state, fault) => cards.forEach((card) => showState(card, { state, fault }));
  socket.onmessage = ({ data }) => {
    const [topic, event] = JSON.parse(data);
    if (topic === "lost") return showAll("lost", "There is no heartbeat. Start rtverify serve.");
    if (topic !== "status") return follow(topic, event);
    cards.forEach((card, name) => showState(card, event.doors.find((d) => d.door === name) ?? { state: "absent" }));
  };
  socket.onclose = () => {
    showAll("unknown", "This page has lost its connection. If that lasts, sign in again.");
    setTimeout(connect, RETRY_MS);
  };
}

connect();
