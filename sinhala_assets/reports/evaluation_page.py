"""The evaluation's page. It is one file, with its speech inside."""

from dataclasses import dataclass
from pathlib import Path

from sinhala_assets.evaluate.comparison import Evaluation
from sinhala_assets.evaluate.scores import Score
from sinhala_assets.evaluate.verdict import best_of, fewest_steps, verdict_on
from sinhala_assets.files import write_text
from sinhala_assets.names import EVALUATION
from sinhala_assets.options import SamplingOptions
from sinhala_assets.records import Contents
from sinhala_assets.reports.pages import playable, render
from sinhala_assets.store import Store

_PAGE = "evaluation.html"


def label(score: Score, scores: list[Score]) -> str:
    """Names a model among the others, and marks the best."""
    mark = " (best)" if len(scores) > 2 and score == best_of(scores) else ""
    return f"{score.name}, update {score.update}{mark}" if score.name else "converted"


def figures(score: Score, scores: list[Score]) -> dict[str, str]:
    """Returns a model's figures as text, by their headings."""
    fewer = {
        f"in {steps} steps": score.error_rates.get(steps) for steps in sorted(scores[-1].error_rates)[:-1]
    }
    return {
        "loss": f"{score.loss:.4f}",
        "with shuffled text": f"{score.shuffled_loss:.4f} ({score.shuffled_loss / score.loss - 1:+.1%})",
        **({} if score.error_rate is None else {"listener's error rate": f"{score.error_rate:.1%}"}),
        **{name: "not tried" if rate is None else f"{rate:.1%}" for name, rate in fewer.items()},
        "silent": str(score.silent),
        "clipped": str(score.clipped),
        **({} if score.cer is None else {"CER": f"{score.cer:.1%}"}),
    }


@dataclass(frozen=True)
class EvaluationManifest(Contents):
    """The losses are over all `clips`, and the other measures over the `sentences` that were spoken."""

    clips: int
    sentences: int
    models: list[Score]
    real_cer: float | None
    notes: list[str]
    real_error_rate: float | None = None


def steps_for(store: Store, weights_sha256: str) -> int:
    """A checkpoint's default number of sampling steps, by its evaluation on the most sentences."""
    manifests = [
        build.manifest(EvaluationManifest) for build in store.builds(EVALUATION) if not build.rehash()
    ]
    for found in sorted(manifests, key=lambda found: -found.sentences):
        for score in found.models:
            if score.sha256 == weights_sha256 and SamplingOptions.steps in score.error_rates:
                return fewest_steps(score, found.real_error_rate)
    return SamplingOptions.steps


def write_evaluation(folder: Path, found: Evaluation) -> EvaluationManifest:
    """Writes the page into the folder of a build."""
    scores, speech = zip(*found.results, strict=True)
    page = render(
        _PAGE,
        models=[(label(score, list(scores)), figures(score, list(scores))) for score in scores],
        verdict=verdict_on(best_of(list(scores)), found.real_error_rate),
        rows=list(zip(found.texts, zip(found.real, *speech, strict=True), strict=True)),
        playable=playable,
        **vars(found),
    )
    files = {_PAGE: write_text(folder / _PAGE, page)}
    return EvaluationManifest(
        _PAGE,
        files,
        found.clips,
        len(found.texts),
        list(scores),
        found.real_cer,
        found.notes,
        found.real_error_rate,
    )
