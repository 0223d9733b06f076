"""Learns text/words/phonemes.tsv from Google's Sinhala lexicon, and measures it on words that it never saw.

The lexicon is si/data/lexicon.tsv of google/language-resources: a word, a tab, and phonemes with spaces.
"""

import argparse
import zlib
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from sinhala_assets.text import phonemes
from sinhala_assets.text.phonemes import VOWELS, Weights, as_spelt, choose_phonemes, contexts_of

TABLE = Path(phonemes.__file__).parent / "words/phonemes.tsv"
CREDIT = """\
# Written by benchmarks/phonemes.py. To correct a word, use a lexicon of your own.
# Learnt from half of the Sinhala lexicon of google/language-resources, Copyright Google, CC BY 4.0.
# A phoneme is `said` another way where the weights of its contexts add up to over 0.
"""
FOLDS, FEWEST_EXAMPLES, SMALLEST_WEIGHT = 5, 8, 0.1
# The inverse strength of the L1 penalty, which keeps the table small.
INVERSE_PENALTY = 2

Lexicon = dict[str, list[tuple[str, ...]]]


def read_lexicon(path: Path) -> Lexicon:
    lexicon = defaultdict(list)
    for line in path.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            word, said = line.split("\t")[:2]
            lexicon[word].append(tuple(said.split()))
    return lexicon


def cost_of(spelt: str, said: tuple[str, ...]) -> float:
    if said == (spelt,) or (spelt, said) == ("ə", ("a",)):
        return 0
    if len(said) == 2:
        return 0.5 if said == (spelt, spelt) else 1.2 if said[1] == spelt else 1.3 if spelt in said else 3
    if not said:
        return 1
    return 0.6 if said[0][0] == spelt[0] else 1.1 if (spelt in VOWELS) == (said[0] in VOWELS) else 2.5


@cache
def align(spelt: tuple[str, ...], said: tuple[str, ...]) -> tuple[float, tuple[str, ...]]:
    """Gives each spelt phoneme up to two of those said, at the least cost."""
    if not spelt:
        return np.inf if said else 0, ()
    options = []
    for count in range(min(2, len(said)) + 1):
        cost, rest = align(spelt[1:], said[count:])
        options.append((cost + cost_of(spelt[0], said[:count]), (" ".join(said[:count]), *rest)))
    return min(options)


def examples_of(lexicon: Lexicon) -> list[tuple[str, str, str, list[str]]]:
    """Lists the word, the spelt phoneme, the way that it is said and its contexts."""
    examples = []
    for word, readings in lexicon.items():
        spelt = tuple(as_spelt(word))
        for said in readings:
            ways = align(spelt, said)[1]
            for at, way in enumerate(ways):
                contexts = list(contexts_of(spelt, at, " ".join(ways[:at]).split()))
                examples.append((word, spelt[at], way, contexts))
        align.cache_clear()
    return examples


def learn(examples: list[tuple[str, str, str, list[str]]]) -> Weights:
    weights = defaultdict(dict)
    counts = Counter((spelt, way) for _, spelt, way, _ in examples)
    for (spelt, way), count in sorted(counts.items()):
        if way == spelt or count < FEWEST_EXAMPLES:
            continue
        own = [example for example in examples if example[1] == spelt]
        vectorizer = DictVectorizer()
        rows = vectorizer.fit_transform(dict.fromkeys(contexts, 1) for *_, contexts in own)
        rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
        # The context _ is always there, so it is the intercept.
        model = LogisticRegression(
            C=INVERSE_PENALTY, l1_ratio=1, solver="liblinear", fit_intercept=False, tol=1e-3, random_state=0
        )
        model.fit(rows, [example[2] == way for example in own])
        found = zip(vectorizer.feature_names_, model.coef_[0].round(1).tolist(), strict=True)
        weights[spelt][way] = {context: weight for context, weight in found if abs(weight) > SMALLEST_WEIGHT}
    return dict(weights)


def without_last_length(said: tuple[str, ...]) -> str:
    return " ".join(said).removesuffix("ː")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lexicon", type=Path)
    parser.add_argument("--write", action="store_true", help="write the table from all words, and stop")
    arguments = parser.parse_args()
    lexicon = read_lexicon(arguments.lexicon)
    examples = examples_of(lexicon)
    if arguments.write:
        lines = [
            f"{spelt}\t{way}\t{context}\t{weight}\n"
            for spelt, ways in learn(examples).items()
            for way, own in ways.items()
            for context, weight in own.items()
        ]
        TABLE.write_text(f"{CREDIT}spelt\tsaid\tcontext\tweight\n{''.join(lines)}", encoding="utf-8")
        print(f"Wrote {len(lines):,} weights, {TABLE.stat().st_size // 1000} kB")
        return
    right = Counter()
    folds = {word: zlib.crc32(word.encode()) % FOLDS for word in lexicon}
    for fold in range(FOLDS):
        weights = learn([example for example in examples if folds[example[0]] != fold])
        for word in (word for word in lexicon if folds[word] == fold):
            said = choose_phonemes(as_spelt(word), weights)
            right["exactly as one of its entries"] += said in lexicon[word]
            right["but for the last vowel's length"] += without_last_length(said) in map(
                without_last_length, lexicon[word]
            )
    for name, count in right.items():
        print(f"{name}: {count / len(lexicon):.1%} of {len(lexicon):,} unseen words")
    for ending in ("ගේ", "න්නේ", "ලා"):
        is_long = [
            readings[0][-1].endswith("ː") for word, readings in lexicon.items() if word.endswith(ending)
        ]
        print(f"-{ending} is long in {np.mean(is_long):.0%} of its {len(is_long)} words")


if __name__ == "__main__":
    main()
