"""The evaluation's page. It is one file, with its speech inside."""

from dataclasses import replace
from pathlib import Path

from sinhala_assets.evaluate.comparison import Evaluation
from sinhala_assets.evaluate.scores import Score
from sinhala_assets.evaluate.verdict import EvaluationManifest
from sinhala_assets.files import write_text
from sinhala_assets.reports.pages import playable, render


def figures_by_model(manifest: EvaluationManifest) -> dict[str, dict[str, str]]:
    """Returns each model's figures as text, by their headings. Of several checkpoints, the best is marked."""
    fewer_steps = sorted(manifest.models[-1].error_rates)[:-1]
    rows = {}
    for score in manifest.models:
        mark = " (best)" if len(manifest.models) > 2 and score == manifest.best else ""
        label = f"{score.name}, update {score.update}{mark}" if score.name else "converted"
        rows[label] = _figures(score, fewer_steps)
    return rows


def _figures(score: Score, fewer_steps: list[int]) -> dict[str, str]:
    fewer = {f"in {steps} steps": score.error_rates.get(steps) for steps in fewer_steps}
    return {
        "loss": f"{score.loss:.4f}",
        "with shuffled text": f"{score.shuffled_loss:.4f} ({score.shuffled_loss / score.loss - 1:+.1%})",
        **({} if score.error_rate is None else {"listener's error rate": f"{score.error_rate:.1%}"}),
        **{name: "not tried" if rate is None else f"{rate:.1%}" for name, rate in fewer.items()},
        "silent": str(score.silent),
        "clipped": str(score.clipped),
        **({} if score.cer is None else {"CER": f"{score.cer:.1%}"}),
    }


def write_evaluation(folder: Path, found: Evaluation, asr_model: str) -> EvaluationManifest:
    """Writes the page into the folder of a build."""
    manifest = found.manifest
    models = list(figures_by_model(manifest).items())
    rows = list(zip(found.texts, zip(found.real, *found.speech, strict=True), strict=True))
    page = render(manifest.main, found=manifest, models=models, rows=rows, asr_model=asr_model, play=playable)
    return replace(manifest, files={manifest.main: write_text(folder / manifest.main, page)})
