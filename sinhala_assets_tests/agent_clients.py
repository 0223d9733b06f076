"""Asks a server for a text through Pipecat and through LiveKit, and prints the samples that each got.

It runs in an environment of its own, since the two are heavy: python agent_clients.py URL TEXT
"""

import asyncio
import json
import sys

from livekit.plugins.openai import TTS
from pipecat.frames.frames import TTSAudioRawFrame, TTSSpeakFrame
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.tests.utils import run_test


async def main(url, text):
    service = OpenAITTSService(api_key="none", base_url=url)
    frames, _ = await run_test(service, frames_to_send=[TTSSpeakFrame(text)])
    counts = {"pipecat": sum(one.num_frames for one in frames if isinstance(one, TTSAudioRawFrame))}
    for name in ("mp3", "wav", "pcm", "opus", "aac", "flac"):
        client = TTS(api_key="none", base_url=url, response_format=name)
        counts[f"livekit {name}"] = (await client.synthesize(text).collect()).samples_per_channel
        await client.aclose()
    print(json.dumps(counts))


asyncio.run(main(*sys.argv[1:]))
