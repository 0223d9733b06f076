"""The evaluation's page. It is one file, with its speech inside."""

from sinhala_assets.f5.evaluation import Heard, Score
from sinhala_assets.reports.pages import playable, render


def label(score: Score) -> str:
    return f"{score.name}, update {score.update}" if score.name else "converted"


def figures(score: Score) -> dict[str, str]:
    return {
        "loss": f"{score.loss:.4f}",
        "with shuffled text": f"{score.shuffled_loss:.4f} ({score.shuffled_loss / score.loss - 1:+.1%})",
        "silent": str(score.silent),
        "clipped": str(score.clipped),
        **({} if score.cer is None else {"CER": f"{score.cer:.1%}"}),
    }


def page(
    texts: list[str],
    real: list[Heard],
    real_cer: float | None,
    results: list[tuple[Score, list[Heard]]],
    clips: int,
    asr_model: str,
    notes: list[str],
) -> str:
    speech = zip(real, *(heard for _, heard in results), strict=True)
    return render(
        "evaluation.html",
        models=[(label(score), figures(score)) for score, _ in results],
        rows=list(zip(texts, speech, strict=True)),
        playable=playable,
        real_cer=real_cer,
        clips=clips,
        asr_model=asr_model,
        notes=notes,
    )
