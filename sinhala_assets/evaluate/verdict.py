"""What an evaluation concludes: the best checkpoint, whether it is intelligible, and in how few steps."""

from dataclasses import dataclass

from sinhala_assets.evaluate.scores import Score
from sinhala_assets.names import EVALUATION
from sinhala_assets.options import DEFAULT_STEPS
from sinhala_assets.records import Contents
from sinhala_assets.store import Store, Verdict

# Shuffling the texts must raise the loss by this share, or the model does not use its text.
_LEAST_USE_OF_TEXT = 0.01
# Above the real clips' rate. A clear synthetic voice scores 0.2 worse, only for being unfamiliar.
_AS_CLEAR = 0.1
_FAR_WORSE = 0.3
_AS_CLEAR_IN_FEWER_STEPS = 0.01


@dataclass(frozen=True)
class EvaluationManifest(Contents):
    """The losses are over all `clips`, and the other measures over the `sentences` that were spoken."""

    clips: int
    sentences: int
    models: list[Score]
    real_cer: float | None
    notes: list[str]
    real_error_rate: float | None = None

    @property
    def best(self) -> Score:
        """The fine-tuned checkpoint with the lowest held-out loss."""
        return best_of(self.models)

    @property
    def verdict(self) -> Verdict:
        """The verdict on that checkpoint."""
        return verdict_on(self.best, self.real_error_rate)


def best_of(scores: list[Score]) -> Score:
    """Picks the fine-tuned checkpoint with the lowest held-out loss, as `export` and `speak` do."""
    return min((score for score in scores if score.name), key=lambda score: (score.loss, -score.update))


def verdict_on(score: Score, real_rate: float | None) -> Verdict:
    """Judges a checkpoint by its use of the text, and by its error rate against the real clips'."""
    who = f"'{score.name}' at update {score.update}"
    rates = ""
    if score.error_rate is not None and real_rate is not None:
        rates = f"the listener mishears {score.error_rate:.1%} of it, and {real_rate:.1%} of the real clips"
    if score.shuffled_loss < (1 + _LEAST_USE_OF_TEXT) * score.loss:
        evidence = " and ".join(filter(None, ("other texts give the same loss", rates)))
        return Verdict(False, f"{who} ignores its text: {evidence}. Train it for longer, or on more speech")
    if score.error_rate is None or real_rate is None:
        cause = f"{who} uses its text, but no listener could be learnt from these recordings"
        return Verdict.cannot_tell(f"{cause}. Listen to it")
    if score.error_rate > real_rate + _FAR_WORSE:
        return Verdict(False, f"{who} is far less clear than the real clips: {rates}. Listen to it")
    how = "about as clear as" if score.error_rate <= real_rate + _AS_CLEAR else "somewhat less clear than"
    return Verdict(True, f"{who} is {how} the real clips: {rates}")


def fewest_steps(score: Score, real_rate: float | None) -> int:
    """Returns the fewest sampling steps that are as clear as the default. An unclear voice keeps that."""
    usual = score.error_rates.get(DEFAULT_STEPS)
    if usual is None or not verdict_on(score, real_rate).passed:
        return DEFAULT_STEPS
    return min(steps for steps, rate in score.error_rates.items() if rate <= usual + _AS_CLEAR_IN_FEWER_STEPS)


def steps_for(store: Store, weights_sha256: str) -> int:
    """Returns a checkpoint's default number of sampling steps, by its evaluation on the most sentences."""
    manifests = [build.manifest(EvaluationManifest) for build in store.intact_builds(EVALUATION)]
    for found in sorted(manifests, key=lambda found: -found.sentences):
        for score in found.models:
            if score.sha256 == weights_sha256 and DEFAULT_STEPS in score.error_rates:
                return fewest_steps(score, found.real_error_rate)
    return DEFAULT_STEPS
