// The review page: moving among clips, playing them, and saving decisions.

import { ask, say } from "./shared.js";

const clips = [...document.querySelectorAll("article")], autoplay = document.getElementById("autoplay");
// What can be undone outlives a move to the next page.
const UNDO = `undo ${document.querySelector("main").dataset.audit}`, MOST_UNDONE = 500;
const history = JSON.parse(sessionStorage.getItem(UNDO) ?? "[]");
const DONE = { keep: "kept", drop: "dropped", "": "cleared" };
let current = null, saving = Promise.resolve(true), acting = Promise.resolve(), waiting = null;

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

function shownOf(clip) {
  const { decision, correction } = clip.querySelector(".decision").dataset;
  return [decision, correction];
}

function showAnswer(clip, answer) {
  if (clip?.querySelector(".decision").contains(document.activeElement)) clip.focus();
  if (clip) clip.querySelector(".decision").outerHTML = answer.html;
  document.getElementById("progress").textContent = answer.progress;
}

// The server refuses it if the clip is no longer as this tab has `seen` it, and says how it is now.
async function put(address, [decision, correction], seen) {
  const clip = clips.find((clip) => clip.dataset.address === address);
  try {
    showAnswer(clip, await (await ask(`${address}/decision`, { method: "PUT", body: { decision, correction, seen } })).json());
  } catch (error) {
    if (error.answer?.html) showAnswer(clip, error.answer);
    throw error;
  }
  return clip;
}

function remember() {
  sessionStorage.setItem(UNDO, JSON.stringify(history.slice(-MOST_UNDONE)));
}

// With no `correction`, an earlier one stays.
function decide(clip, decision, correction = null) {
  return inTurn(async () => {
    const before = shownOf(clip), { address } = clip.dataset;
    await put(address, [decision, correction], before);
    const order = new URLSearchParams(location.search).get("order") === "read" ? "&order=read" : "";
    history.push({ address, before, after: shownOf(clip), page: `/review?from=${clip.id.split("-")[1]}${order}#first` });
    remember();
    say(`${clip.ariaLabel}: ${DONE[decision]}.`);
  });
}

function undo() {
  return inTurn(async () => {
    if (!history.length) return say("There is nothing to undo.");
    const { address, before, after, page } = history.at(-1);
    const clip = await put(address, before, after).catch((error) => {
      if (error.status === 409) history.pop();
      throw error;
    });
    history.pop();
    remember();
    if (!clip) return (location.href = page);
    clip.focus();
    say(`${clip.ariaLabel}: undone.`);
  });
}

// It moves on only once the decision is saved. While the box is open, what is in it is what is kept.
async function decideAndMove(clip, decision) {
  const form = clip.querySelector("form");
  const correction = decision === "keep" && !form.hidden ? form.querySelector("textarea").value : null;
  if (correction?.trim() === "") {
    say("Not saved. The text is empty. Type what the clip says, or cancel.", true);
    throw new Error("not saved");
  }
  if (!(await decide(clip, decision, correction))) throw new Error("not saved");
  form.hidden = true;
  await move(1);
}

// Keys that come during a save wait for it, and are forgotten if it is refused.
function act(action, clip) {
  // What is typed after C is a text, even if its box is not open yet.
  if (waiting === "correct") return;
  waiting = action;
  const own = (acting = acting.then(() => ACTIONS[action](clip ?? current)));
  own.catch(() => {}).then(() => {
    if (acting === own) [acting, waiting] = [Promise.resolve(), null];
  });
}

function edit(clip, isOpen) {
  const form = clip.querySelector("form"), text = form.querySelector("textarea");
  if (form.hidden) text.value = clip.querySelector(".decision").dataset.correction || clip.dataset.text;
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

// On the way down, since a player would keep the keys to itself.
document.addEventListener("keydown", (event) => {
  const { target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("textarea") && ["Enter", "Escape"].includes(event.key)) {
    event.preventDefault();
    return act(event.key === "Enter" ? "keep" : "cancel", target.closest("article"));
  }
  if (target.matches("textarea, select, input[type=search]") || (event.key === " " && target.matches("button, audio, input"))) return;
  // On a Sinhala keyboard layout, the key's place counts and not its letter.
  const action = KEYS[(/^[ -~]+$/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase()];
  const isAMove = ["next", "previous"].includes(action);
  if (!action || (event.repeat && !isAMove) || !(current || isAMove || action === "undo")) return;
  event.preventDefault();
  act(action);
}, { capture: true });
// A button's first click moves the page, so a second one must neither take the focus nor act on what is there now.
let clickedButton = false;
document.addEventListener("mousedown", (event) => event.detail > 1 && clickedButton && event.preventDefault());
document.addEventListener("click", ({ target, detail }) => {
  const action = target.closest("[data-action]")?.dataset.action;
  if (detail > 1 && action !== "undo") return;
  clickedButton = Boolean(action);
  current = target.closest("article") ?? current;
  if (action) act(action, current);
});
document.addEventListener("focusin", ({ target }) => (current = target.closest("article") ?? current));

for (const clip of clips) {
  const audio = clip.querySelector("audio");
  audio?.addEventListener("error", () => say(`${clip.ariaLabel} cannot be played: its file is unreadable or gone.`, true));
  // A player's own buttons take the focus, and then the page gets no keys.
  for (const event of ["play", "pause", "seeked", "volumechange", "ratechange"]) {
    audio?.addEventListener(event, () => document.activeElement === audio && clip.focus({ preventScroll: true }));
  }
  clip.querySelector("form").addEventListener("submit", (event) => {
    event.preventDefault();
    act("keep", clip);
  });
}
autoplay.checked = localStorage.getItem("autoplay") !== "false";
autoplay.addEventListener("change", () => localStorage.setItem("autoplay", autoplay.checked));
const first = clips.at(location.hash === "#last" ? -1 : 0);
if (first && location.hash) show(first);
else first?.focus({ preventScroll: true });
