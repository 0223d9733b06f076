// The page on which a text is typed, shown as it will be read, and heard.

import { ask, say } from "./shared.js";

const [form, text, voice, speed, key, audio, stop] = ["form", "text", "voice", "speed", "key", "audio", "stop"].map(byId);
const PAGE_TERMS = { "`input`": "The text", "`speed`": "The speed", "`voice`": "The voice" };
let about = {}, speaking = null, reading = null, typing = null;
// The MP3 as far as it has come, and how many of its chunks the player has.
let chunks = [], loaded = 0, isWaiting = false;

function byId(id) {
  return document.getElementById(id);
}

function call(path, options) {
  return ask(`/v1/audio/${path}`, { headers: key.value ? { authorization: `Bearer ${key.value}` } : {}, ...options });
}

function post(path, controller) {
  const body = { input: text.value, voice: voice.value, speed: speed.valueAsNumber };
  return call(path, { method: "POST", body, signal: controller.signal });
}

function inPageTerms(error) {
  if (error.status === 401) return "This server needs its API key.";
  const message = error.message.replace(/^(`\w+`):?/, (found, name) => PAGE_TERMS[name] ?? found);
  return message.replace(/^the text:/, "The text");
}

async function listVoices() {
  try {
    const answer = await (await call("voices")).json();
    about = answer.about;
    voice.replaceChildren(...answer.voices.map(({ id, name }) => new Option(name, id)));
    const linked = form.dataset.voice, isGone = Boolean(linked) && !(linked in about);
    if (linked in about) voice.value = linked;
    say(isGone ? "The voice of this link is gone. Another is chosen." : "", isGone);
    read();
  } catch (error) {
    if (error.status === 401) byId("key-row").hidden = false;
    say(inPageTerms(error), true);
  }
}

async function read() {
  reading?.abort();
  byId("about").textContent = about[voice.value] ?? "";
  let answer = { parts: [], guesses: {}, left_out: "" }, note = "";
  try {
    if (text.value.trim() && voice.value) answer = await (await post("reading", (reading = new AbortController()))).json();
  } catch (error) {
    if (error.name === "AbortError") return;
    note = inPageTerms(error);
  }
  const guesses = Object.entries(answer.guesses).map(([word, said]) => `${word} as ${said}`).join(", ");
  byId("parts").replaceChildren(...answer.parts.map((part) => Object.assign(document.createElement("li"), { textContent: part })));
  byId("guesses").textContent = note || (guesses && `Guessed, since no lexicon has them: ${guesses}`);
  byId("guesses").className = note ? "bad" : "doubt";
  byId("left-out").textContent = answer.left_out && `Left out, since this voice cannot say it: ${answer.left_out}`;
}

// Gives the player all that has come, at the place where it was. Every browser can play a plain file.
function reload() {
  const place = loaded ? audio.currentTime : 0;
  URL.revokeObjectURL(audio.src);
  audio.src = wholeFile();
  audio.currentTime = place;
  loaded = chunks.length;
  byId("result").hidden = false;
}

function wholeFile() {
  return URL.createObjectURL(new Blob(chunks, { type: "audio/mpeg" }));
}

function playOn() {
  if (!isWaiting || loaded === chunks.length) return;
  isWaiting = false;
  reload();
  audio.play().catch(() => {});
}

function showStop() {
  stop.disabled = !speaking && audio.paused;
}

async function speak() {
  speaking?.abort();
  const own = (speaking = new AbortController()), download = byId("download");
  // An iPhone lets a player start later only if it was loaded during a tap.
  audio.removeAttribute("src");
  audio.load();
  [chunks, loaded, isWaiting] = [[], 0, true];
  URL.revokeObjectURL(download.href);
  byId("result").hidden = download.hidden = true;
  showStop();
  say("Speaking.");
  let outcome = ["Done."];
  try {
    const reader = (await post("speech", own)).body.getReader();
    for (let next; !(next = await reader.read()).done && own === speaking; ) {
      chunks.push(next.value);
      playOn();
    }
  } catch (error) {
    const failure = error instanceof TypeError ? "The speech was cut off. See the server's log." : inPageTerms(error);
    outcome = error.name === "AbortError" ? ["Stopped."] : [failure, true];
  }
  if (own !== speaking) return;
  speaking = null;
  if (chunks.length) Object.assign(download, { href: wholeFile(), hidden: false });
  if (loaded < chunks.length && audio.paused) reload();
  say(...outcome);
  showStop();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (voice.value) speak();
});
stop.addEventListener("click", () => {
  isWaiting = false;
  audio.pause();
  speaking?.abort();
});
audio.addEventListener("ended", () => {
  isWaiting = true;
  playOn();
});
audio.addEventListener("play", () => (isWaiting = false));
for (const event of ["play", "pause"]) audio.addEventListener(event, showStop);
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  if (event.key === "Escape") stop.click();
});
text.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(read, 300);
});
voice.addEventListener("change", read);
speed.addEventListener("change", read);
key.addEventListener("change", listVoices);
listVoices();
