// The page on which a text is typed, shown as it will be read, and heard.

import { ask, say } from "./shared.js";

const [form, text, voice, speed, key, audio, stop] = ["form", "text", "voice", "speed", "key", "audio", "stop"].map(byId);
let about = {}, speaking = null, reading = null, typing = null;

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

async function listVoices() {
  try {
    const answer = await (await call("voices")).json();
    about = answer.about;
    voice.replaceChildren(...answer.voices.map((name) => new Option(name, name)));
    byId("speak").disabled = !answer.voices.length;
    say(answer.voices.length ? "" : form.dataset.none);
    read();
  } catch (error) {
    if (error.status === 401) byId("key-row").hidden = false;
    say(error.message, true);
  }
}

async function read() {
  reading?.abort();
  byId("about").textContent = about[voice.value] ?? "";
  let answer = { parts: [], guesses: {} }, note = "";
  try {
    if (text.value.trim() && voice.value) answer = await (await post("reading", (reading = new AbortController()))).json();
  } catch (error) {
    if (error.name === "AbortError") return;
    note = error.message;
  }
  const guesses = Object.entries(answer.guesses).map(([word, said]) => `${word} as ${said}`).join(", ");
  byId("parts").replaceChildren(...answer.parts.map((part) => Object.assign(document.createElement("li"), { textContent: part })));
  byId("guesses").textContent = note || (guesses && `Guessed, since no lexicon has them: ${guesses}`);
  byId("guesses").className = note ? "bad" : "doubt";
}

// Plays each sentence as it comes, where the browser can, and returns the whole file.
async function play(response) {
  const chunks = [], source = window.MediaSource?.isTypeSupported("audio/mpeg") && new MediaSource();
  const next = (target, event) => new Promise((resolve) => target.addEventListener(event, resolve, { once: true }));
  byId("result").hidden = false;
  if (source) {
    audio.src = URL.createObjectURL(source);
    await next(source, "sourceopen");
    audio.play().catch(() => {});
  }
  const buffer = source && source.addSourceBuffer("audio/mpeg"), reader = response.body.getReader();
  for (let read; !(read = await reader.read()).done; ) {
    chunks.push(read.value);
    if (buffer) {
      buffer.appendBuffer(read.value);
      await next(buffer, "updateend");
    }
  }
  const file = URL.createObjectURL(new Blob(chunks, { type: "audio/mpeg" }));
  if (source) source.endOfStream();
  else Object.assign(audio, { src: file }).play().catch(() => {});
  return file;
}

async function speak() {
  speaking?.abort();
  const own = (speaking = new AbortController()), download = byId("download");
  audio.pause();
  URL.revokeObjectURL(download.href);
  byId("result").hidden = download.hidden = true;
  stop.disabled = false;
  say("Speaking. Without a GPU, a sentence can take minutes.");
  try {
    download.href = await play(await post("speech", own));
    download.hidden = false;
    say("Done.");
  } catch (error) {
    const isStopped = error.name === "AbortError";
    if (own === speaking) say(isStopped ? "Stopped." : error instanceof TypeError ? "The speech was cut off. See the server's log." : error.message, !isStopped);
  }
  stop.disabled = own === speaking;
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (voice.value) speak();
});
stop.addEventListener("click", () => {
  speaking.abort();
  audio.pause();
});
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
