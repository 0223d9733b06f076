"""The sentences to record: as they should be said, and with the rare phonemes early."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sinhala_assets.errors import UserError
from sinhala_assets.files import sha256_json
from sinhala_assets.text.lexicon import Lexicon
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.parts import cut_into_parts, sentence_key
from sinhala_assets.text.phonemes import PHONEMES, phonemes_of
from sinhala_assets.text.structure import sentences_of
from sinhala_assets.text.tokens import WORD, has_sinhala
from sinhala_assets.text.verbalize import Reader
from sinhala_assets.transcripts.corpus import read_corpus
from sinhala_assets.transcripts.transcript import Reading

# Model-written, and reviewed by no native speaker.
EVERYDAY_SENTENCES = Path(__file__).with_name("sentences.txt")
# Even a slow reader says this much in well under the 30 s that a clip may have.
_MOST_CHARACTERS = 180
MOST_PROMPTS = 20_000


class Prompt(NamedTuple):
    """A sentence as it is to be said. Its `id` is a hash of it, so it outlasts an edit of the others."""

    id: str
    text: str


def read_prompts(path: Path, reading: Reading, lexicon: Lexicon) -> list[Prompt]:
    """Reads the sentences of any transcript or document, each once, in the order to record them in."""
    prompts: dict[str, Prompt] = {}
    for text in _spoken_sentences(path, reading, lexicon):
        # A question has another tune than a statement of the same words.
        name = "s" + sha256_json(sentence_key(text) + "?" * text.endswith("?"))[:10]
        prompts.setdefault(name, Prompt(name, text))
        if len(prompts) > MOST_PROMPTS:
            raise UserError(path, f"has over the limit of {MOST_PROMPTS:,} sentences", "Give a part of it")
    if not prompts:
        raise UserError(path, "has no sentence in Sinhala to record", "Write one sentence on each line")
    return _rare_first(list(prompts.values()))


def _spoken_sentences(path: Path, reading: Reading, lexicon: Lexicon) -> Iterator[str]:
    reader = Reader(lexicon)
    for row in read_corpus({path: reading}).utterances:
        for sentence in sentences_of(normalize(row.text), lexicon):
            # The bar would end the text in metadata.csv.
            spoken = " ".join(reader.read_sentence(sentence.text).replace("|", " ").split())
            if has_sinhala(spoken):
                yield from (part.text for part in cut_into_parts(spoken, 0, _MOST_CHARACTERS))
    reader.report(str(path))


def _units(text: str) -> set[str]:
    """An F5 voice reads letters, so it must also meet each letter of a phoneme that has several."""
    words = WORD.findall(text)
    return {phoneme for word in words for phoneme in phonemes_of(word)}.union(*words)


def _rare_first(prompts: list[Prompt]) -> list[Prompt]:
    """Each next sentence has the phoneme or letter that the sentences before it have least."""
    units = {prompt: _units(prompt.text) for prompt in prompts}
    having: dict[str, deque[Prompt]] = defaultdict(deque)
    for prompt in prompts:
        for unit in units[prompt]:
            having[unit].append(prompt)
    ordered: dict[Prompt, None] = {}
    met: Counter[str] = Counter()
    while having:
        unit = min(having, key=lambda unit: (met[unit], unit not in PHONEMES, len(having[unit]), unit))
        while having[unit] and having[unit][0] in ordered:
            having[unit].popleft()
        if having[unit]:
            ordered[having[unit][0]] = None
            met.update(units[having[unit][0]])
        else:
            del having[unit]
    return list(ordered)
