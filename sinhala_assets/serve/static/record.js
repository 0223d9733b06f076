// The page on which sentences are recorded, one at a time.

import { Microphone } from "./microphone.js";
import { ask, say } from "./shared.js";

// A clip may have 30 s, with what comes after the key.
const MOST_SECONDS = 29;
const KEYS = { Space: "record", KeyP: "play", KeyR: "again", KeyB: "back", KeyS: "skip", KeyH: "listen" };
const ACTIONS = { idle: "Record", busy: "Wait", recording: "Stop", unsaved: "Save again" };
const byId = (id) => document.getElementById(id);
const audio = byId("audio");
let sentences = [], recorded = new Set(), microphone = null, state = "busy", peak = 0;
// The sentence that is shown, the one that was recorded last, and the take that is not on disk yet.
let at = 0, last = null, take = null;

function show(newState = state) {
  state = newState;
  const sentence = sentences[at], isRecorded = recorded.has(sentence?.id);
  byId("sentence").textContent = sentence?.text ?? "That was the last sentence. Run the command below, or go back.";
  byId("place").textContent = sentence ? `Sentence ${at + 1} of ${sentences.length}${isRecorded ? ", recorded" : ""}` : "";
  byId("prompt").className = state;
  byId("action").textContent = ACTIONS[state];
  byId("onward").textContent = isRecorded ? "Next" : "Skip";
  const isIdle = state === "idle";
  byId("record").disabled = state === "busy" || !sentence;
  byId("play").disabled = byId("again").disabled = !isIdle || target() === null;
  byId("back").disabled = !isIdle || at === 0;
  byId("skip").disabled = byId("listen").disabled = !isIdle || !sentence;
}

// The sentence that "play" and "again" are about.
function target() {
  return recorded.has(sentences[at]?.id) ? at : last;
}

function showProgress(answer) {
  recorded = new Set(answer.recorded);
  byId("progress").textContent = `Sentences recorded: ${recorded.size}. Minutes: ${answer.minutes.toFixed(1)}.`;
  byId("absent").textContent = answer.absent || "none";
}

function showFaults(faults) {
  byId("faults").replaceChildren(...faults.map(({ advice, measure }) => {
    const item = document.createElement("li");
    item.append(`${advice} `, Object.assign(document.createElement("small"), { textContent: `(${measure})` }));
    return item;
  }));
}

function moveTo(place) {
  at = place;
  showFaults([]);
  say("");
  show("idle");
}

function unrecordedFrom(start) {
  const found = sentences.findIndex(({ id }, place) => place >= start && !recorded.has(id));
  return found < 0 ? sentences.length : found;
}

function onBlock(samples) {
  peak = Math.max(0.995 * peak, ...samples.map(Math.abs));
  byId("level").value = 20 * Math.log10(peak + 1e-6);
  if (!audio.paused) microphone?.forget();
  if (state === "recording" && microphone.seconds > MOST_SECONDS) stop(true);
}

async function onLost() {
  if (state === "recording") await stop(true);
  microphone = null;
  if (state === "idle") say("The microphone was unplugged. Plug it in, and press Space.", true);
}

async function start() {
  audio.pause();
  showFaults([]);
  if (!microphone) {
    show("busy");
    try {
      microphone = await Microphone.open(onBlock, onLost);
      // It has heard nothing yet, so a take that started now could lack its first syllable.
      say("The microphone is on. Press Space, and read the sentence.");
    } catch (error) {
      say(error.message, true);
    }
    return show("idle");
  }
  microphone.start();
  say("Recording.");
  show("recording");
}

async function stop(wasForced = false) {
  show("busy");
  // Set before the wait, so that the page cannot be closed in it without a question.
  take = { rate: microphone.rate, wasForced };
  take.samples = await microphone.stop();
  await save();
}

async function save() {
  show("busy");
  let answer;
  try {
    answer = await (await ask(`/takes/${sentences[at].id}?rate=${take.rate}`, { method: "PUT", body: take.samples })).json();
  } catch (error) {
    say(`The take is not saved. ${error.message} Keep this page open, and press Space to save it again.`, true);
    return show("unsaved");
  }
  const { wasForced } = take;
  [take, last] = [null, at];
  showProgress(answer);
  if (answer.status === "kept" && !wasForced) {
    moveTo(unrecordedFrom(at + 1));
    return say(`Sentence ${last + 1} is saved.`);
  }
  const doubt = wasForced ? "Saved, but it was stopped for you, so play it first." : "Saved, but it could be better.";
  say(answer.status === "dropped" ? "This take cannot be used. Press Space to record it again." : `${doubt} Press Space to record it again, or S to go on.`, true);
  showFaults(answer.faults);
  show("idle");
}

async function play(address, options) {
  try {
    const sound = await (await ask(address, options)).blob();
    // A take may have begun while the sound was fetched.
    if (state !== "idle") return;
    URL.revokeObjectURL(audio.src);
    audio.src = URL.createObjectURL(sound);
    await audio.play();
  } catch (error) {
    if (error.name !== "AbortError") say(error.message, true);
  }
}

const CLICKS = {
  record: () => ({ idle: start, recording: stop, unsaved: save })[state](),
  play: () => play(`/takes/${sentences[target()].id}`),
  again: () => {
    moveTo(target());
    say("Press Space, and read it again.");
  },
  back: () => moveTo(at - 1),
  skip: () => moveTo(unrecordedFrom(at + 1)),
  listen: async () => {
    const waiting = "The ready voice is getting ready.";
    say(waiting);
    await play("/v1/audio/speech", { method: "POST", body: { input: sentences[at].text } });
    if (byId("status").textContent === waiting) say("");
  },
};
for (const [id, click] of Object.entries(CLICKS)) byId(id).addEventListener("click", () => click());
// By the key's place, so that a Sinhala keyboard layout works too.
document.addEventListener("keydown", (event) => {
  if (!KEYS[event.code] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // Or Space would also press the button that has the focus.
  document.activeElement.blur();
  if (!event.repeat) byId(KEYS[event.code]).click();
});
addEventListener("beforeunload", (event) => {
  if (take || state === "recording") event.preventDefault();
});

try {
  const answer = await (await ask("/sentences")).json();
  sentences = answer.sentences;
  showProgress(answer);
  moveTo(unrecordedFrom(0));
  say("Press Space to turn the microphone on.");
} catch (error) {
  say(error.message, true);
}
