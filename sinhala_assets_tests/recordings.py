"""Writes the transcripts and clips that the fixture `audited` reads."""

from sinhala_assets_tests.support import SENTENCES, speech_like, write_clip

TEXTS = SENTENCES[:3]


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")
    return path


def clips(folder, *names, rate=24000):
    return [
        str(write_clip(folder / name, speech_like(1.6, n, rate=rate), rate)) for n, name in enumerate(names)
    ]


def outcome(rows):
    return [row.reason or row.clip for row in rows]
