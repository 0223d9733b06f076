// The review page: moving among clips, playing them, and saving decisions.

import { ask, say } from "./shared.js";

const clips = [...document.querySelectorAll("article")], autoplay = document.getElementById("autoplay");
// What can be undone outlives a move to the next page.
const UNDO = `undo ${document.querySelector("main").dataset.audit}`, MOST_UNDONE = 500;
const history = JSON.parse(sessionStorage.getItem(UNDO) ?? "[]");
let current = null, saving = Promise.resolve(true);

function play(clip) {
  clip.querySelector("audio")?.play().catch(() => {});
}

function show(clip) {
  clip.focus();
  if (autoplay.checked) play(clip);
}

async function move(step) {
  const clip = clips[current ? clips.indexOf(current) + step : 0];
  const link = document.querySelector(`a[rel=${step > 0 ? "next" : "prev"}]`);
  if (clip) show(clip);
  else if (link && (await saving)) location.href = `${link.href}#${step > 0 ? "first" : "last"}`;
}

// Saves run one after another, however fast the keys come.
function inTurn(work) {
  saving = saving.then(work).then(
    () => true,
    (error) => {
      say(`Not saved. ${error.message}`, true);
      return false;
    },
  );
  return saving;
}

async function put(address, body) {
  const answer = await (await ask(`${address}/decision`, { method: "PUT", body })).json();
  const clip = clips.find((clip) => clip.dataset.address === address);
  if (clip?.querySelector(".decision").contains(document.activeElement)) clip.focus();
  if (clip) clip.querySelector(".decision").outerHTML = answer.html;
  document.getElementById("progress").textContent = answer.progress;
  return clip;
}

function remember() {
  sessionStorage.setItem(UNDO, JSON.stringify(history.slice(-MOST_UNDONE)));
}

// With no `correction`, an earlier one stays.
function decide(clip, decision, correction) {
  return inTurn(async () => {
    const before = { ...clip.querySelector(".decision").dataset }, { address } = clip.dataset;
    await put(address, { decision, correction: correction ?? before.correction });
    history.push({ address, before, page: `/review?from=${clip.id.split("-")[1]}#first` });
    remember();
    say(`${clip.ariaLabel}: ${decision || "cleared"}.`);
  });
}

function undo() {
  inTurn(async () => {
    if (!history.length) return say("There is nothing to undo.");
    const { address, before, page } = history.at(-1), clip = await put(address, before);
    history.pop();
    remember();
    if (!clip) return (location.href = page);
    clip.focus();
    say(`${clip.ariaLabel}: undone.`);
  });
}

async function decideAndMove(clip, decision) {
  const saved = decide(clip, decision);
  move(1);
  if (!(await saved)) clip.focus();
}

function edit(clip, isOpen) {
  const form = clip.querySelector("form"), text = form.querySelector("textarea");
  text.value = clip.querySelector(".decision").dataset.correction || clip.dataset.text;
  form.hidden = !isOpen;
  (isOpen ? text : clip).focus();
}

const ACTIONS = {
  next: () => move(1),
  previous: () => move(-1),
  undo,
  play: (clip) => (clip.querySelector("audio")?.paused ? play(clip) : clip.querySelector("audio")?.pause()),
  keep: (clip) => decideAndMove(clip, "keep"),
  drop: (clip) => decideAndMove(clip, "drop"),
  clear: (clip) => decide(clip, "", ""),
  correct: (clip) => edit(clip, true),
  cancel: (clip) => edit(clip, false),
};
const KEYS = { arrowdown: "next", arrowup: "previous", " ": "play", k: "keep", d: "drop", c: "correct", u: "undo" };

document.addEventListener("keydown", (event) => {
  const { target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("textarea") && ["Enter", "Escape"].includes(event.key)) {
    event.preventDefault();
    return event.key === "Enter" ? target.form.requestSubmit() : edit(current, false);
  }
  if (target.matches("textarea, select, input[type=search]") || (event.key === " " && target.matches("button, audio, input"))) return;
  // On a Sinhala keyboard layout, the key's place counts and not its letter.
  const action = KEYS[(/^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase()];
  const isAMove = ["next", "previous"].includes(action);
  if (!action || (event.repeat && !isAMove) || !(current || isAMove || action === "undo")) return;
  event.preventDefault();
  ACTIONS[action](current);
});
document.addEventListener("click", ({ target }) => {
  current = target.closest("article") ?? current;
  ACTIONS[target.closest("[data-action]")?.dataset.action]?.(current);
});
document.addEventListener("focusin", ({ target }) => (current = target.closest("article") ?? current));

for (const clip of clips) {
  const audio = clip.querySelector("audio"), form = clip.querySelector("form");
  audio?.addEventListener("play", () => document.querySelectorAll("audio").forEach((other) => other === audio || other.pause()));
  audio?.addEventListener("error", () => say(`${clip.ariaLabel} cannot be played: its file is unreadable or gone.`, true));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (!(await decide(clip, "keep", form.querySelector("textarea").value))) return;
    edit(clip, false);
    move(1);
  });
}
autoplay.checked = localStorage.getItem("autoplay") !== "false";
autoplay.addEventListener("change", () => localStorage.setItem("autoplay", autoplay.checked));
const first = clips.at(location.hash === "#last" ? -1 : 0);
if (first && location.hash) show(first);
else first?.focus({ preventScroll: true });
