"""`record`: its sentences, its folder and its server. test_browser_record.py has the page."""

import errno

import numpy as np
import pytest
import soundfile

from sinhala_assets import UserError, Voice
from sinhala_assets.record.folder import RecordingFolder
from sinhala_assets.record.prompts import EVERYDAY_SENTENCES, read_prompts
from sinhala_assets.serve.record import recording_app
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.phonemes import PHONEMES, phonemes_of
from sinhala_assets.text.tokens import WORD
from sinhala_assets.transcripts.transcript import Reading
from sinhala_assets_tests.recordings import TEXTS, write
from sinhala_assets_tests.servers import serving
from sinhala_assets_tests.support import speech_like


def prompts_in(path):
    return read_prompts(path, Reading(), Lexicon({}))


def app_for(corpus, folder, kokoro):
    notes = {"command": "sinhala-assets audit", "is_model_written": False}
    return recording_app(RecordingFolder(folder), prompts_in(corpus), Voice.load(kokoro), **notes)


def put(http, name, samples, rate=24000):
    return http.put(f"/takes/{name}?rate={rate}", content=samples.astype("<f4").tobytes())


@pytest.fixture
def http(top, kokoro):
    with serving(app_for(write(top / "sentences.txt", *TEXTS), top / "wavs", kokoro)) as client:
        client.ids = [sentence["id"] for sentence in client.get("/sentences").json()["sentences"]]
        yield client


def test_the_everyday_sentences_bring_every_phoneme_early():
    prompts = prompts_in(EVERYDAY_SENTENCES)
    early = WORD.findall(" ".join(prompt.text for prompt in prompts[:12]))
    assert len(prompts) > 200
    assert {phoneme for word in early for phoneme in phonemes_of(word)} == set(PHONEMES)


def test_a_question_is_recorded_beside_its_statement(top):
    prompts = prompts_in(write(top / "sentences.txt", "ඔයා යනවා.", "ඔයා යනවා?"))
    assert sorted(prompt.text for prompt in prompts) == ["ඔයා යනවා.", "ඔයා යනවා?"]


def test_sentences_are_shown_once_as_they_are_said(top):
    lines = ["මම ආවා.", "මම ආවා", "මිල රු. 250යි. ඔබ | අපි", "...", "ඥාති " * 100]
    texts = [prompt.text for prompt in prompts_in(write(top / "sentences.txt", *lines))]
    assert {"මම ආවා.", "මිල රුපියල් දෙ සිය පනහයි.", "ඔබ අපි"} < set(texts)
    assert (len(set(texts)), max(map(len, texts)) <= 180, "මම ආවා" in texts) == (len(texts), True, False)


@pytest.mark.parametrize(
    ("samples", "status", "advice"),
    [
        (speech_like(2), "kept", None),
        (np.clip(5.5 * speech_like(2), -1, 1), "flagged", "too loud"),
        (speech_like(2) / 40, "flagged", "too quiet"),
        (speech_like(2, noise=0.03), "flagged", "noisy"),
        (speech_like(2)[:-9000], "flagged", "cut off"),
        (np.zeros(24000), "dropped", "No speech"),
        (np.zeros(0), "dropped", "0.3 to 30 seconds"),
    ],
    ids=["good", "clipped", "quiet", "noisy", "cut", "muted", "empty"],
)
def test_a_take_is_judged_with_a_remedy(http, samples, status, advice):
    answer = put(http, http.ids[0], samples).json()
    assert (answer["status"], answer["recorded"]) == (status, [] if status == "dropped" else http.ids[:1])
    assert [advice in fault["advice"] for fault in answer["faults"]] == [True] * bool(advice)


def test_no_take_is_lost_and_a_restart_resumes(http, top, kokoro, audited):
    (top / "wavs/mine.wav").write_text("mine")
    takes = [speech_like(2, seed) for seed in range(3)]
    for name, samples in ((0, takes[0]), (1, takes[1]), (0, takes[2]), (0, np.zeros(24000))):
        assert put(http, http.ids[name], samples).is_success
    current = soundfile.read(top / f"wavs/{http.ids[0]}.wav")[0]
    earlier = [soundfile.read(path)[0] for path in (top / "wavs/.takes").glob("*.wav")]
    assert np.abs(current - takes[2]).max() < 1e-4
    assert sum(len(one) == len(takes[0]) and np.abs(one - takes[0]).max() < 1e-4 for one in earlier) == 1
    assert (top / "wavs/mine.wav").read_text() == "mine"
    assert [(row.id, row.status) for row in audited(top / "wavs/metadata.csv")] == [
        (name, "kept") for name in http.ids[:2]
    ]

    # The list is saved again by another program, and the sentences get one more at the top.
    metadata = top / "wavs/metadata.csv"
    metadata.write_text("mine|මගේ\r\n" + metadata.read_text(), encoding="utf-16")
    with serving(app_for(write(top / "sentences.txt", "අලුත්", *TEXTS), top / "wavs", kokoro)) as again:
        state = again.get("/sentences").json()
        assert (state["recorded"], state["minutes"]) == (http.ids[:2], pytest.approx(4.8 / 60))
        assert put(again, http.ids[2], takes[0]).is_success
    assert [line.partition("|")[0] for line in metadata.read_text().splitlines()] == ["mine", *http.ids]


def test_another_metadata_file_is_never_changed(top):
    write(top / "metadata.csv", "a|මම")
    with pytest.raises(UserError, match="line that `record` wrote"):
        RecordingFolder(top)


def test_a_full_disk_and_bad_requests_leave_the_earlier_take(http, top, monkeypatch):
    def full(_descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    put(http, http.ids[0], speech_like(2))
    before = {path: path.read_bytes() for path in (top / "wavs").glob("[!.]*")}
    assert put(http, http.ids[0], speech_like(1), rate=1).status_code == 400
    assert put(http, "..%2Fother", speech_like(1)).status_code == 404
    foreign = http.put(f"/takes/{http.ids[0]}?rate=24000", headers={"origin": "http://example.org"})
    assert foreign.status_code == 403
    monkeypatch.setattr("os.fsync", full)
    assert "Free some disk space" in put(http, http.ids[0], speech_like(1)).json()["error"]["message"]
    assert {path: path.read_bytes() for path in (top / "wavs").glob("[!.]*")} == before
