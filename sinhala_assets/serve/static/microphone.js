// The microphone, with none of the browser's processing. It stays open, so a take can start before its key.

// People begin to speak as they press the key, and press it again during the last syllable.
const SECONDS_BEFORE = 0.4, SECONDS_AFTER = 0.4;
const BLOCK = 128;
const RAW = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, channelCount: 1 };
const REFUSALS = {
  NotAllowedError: "The browser may not use the microphone. Allow it beside the address, and in your system's privacy settings.",
  NotFoundError: "No microphone was found. Plug one in.",
  NotReadableError: "The microphone cannot be opened. Close other programs that use it.",
};

export class Microphone {
  blocks = [];
  isRecording = false;

  // `onBlock` gets each block of samples, and `onLost` is called if the microphone goes away.
  static async open(onBlock, onLost) {
    let stream;
    try {
      stream = await navigator.mediaDevices.getUserMedia({ audio: RAW });
    } catch (error) {
      throw new Error(`${REFUSALS[error.name] ?? `The microphone failed (${error.name}).`} Then press Space again.`);
    }
    const microphone = new Microphone(), context = new AudioContext();
    microphone.rate = context.sampleRate;
    await context.audioWorklet.addModule("/static/capture.js");
    const node = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    node.port.onmessage = ({ data }) => {
      microphone.blocks.push(data);
      if (!microphone.isRecording && microphone.seconds > SECONDS_BEFORE) microphone.blocks.shift();
      onBlock(data);
    };
    context.createMediaStreamSource(stream).connect(node).connect(context.destination);
    stream.getTracks()[0].addEventListener("ended", () => context.close().then(onLost));
    await context.resume();
    return microphone;
  }

  get seconds() {
    return (this.blocks.length * BLOCK) / this.rate;
  }

  // Forgets what it heard before the key, which may have been the page's own sound.
  forget() {
    if (!this.isRecording) this.blocks = [];
  }

  start() {
    this.isRecording = true;
  }

  // Returns the take as float32 samples.
  async stop() {
    // By the samples that have come, since a busy machine delivers them late. A lost microphone sends none.
    const wanted = this.seconds + SECONDS_AFTER, deadline = Date.now() + 3000;
    while (this.seconds < wanted && Date.now() < deadline) await new Promise((done) => setTimeout(done, 20));
    this.isRecording = false;
    return new Blob(this.blocks.splice(0));
  }
}
