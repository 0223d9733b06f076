"""Text to speech through f5-tts's own loader and sampler, with the vocoder that IndicF5 carries."""

import re
import sys
import textwrap
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from sinhala_assets.errors import UserError, printable, some
from sinhala_assets.f5.architecture import MEL_SPEC, load_architecture
from sinhala_assets.f5.audio import read_clip
from sinhala_assets.f5.bridge import f5_module
from sinhala_assets.f5.plan import VOCODER, plain_name
from sinhala_assets.files import log
from sinhala_assets.text.normalize import normalize
from sinhala_assets.text.tokens import looked_up, spell
from sinhala_assets.text.vocab import read_vocab
from sinhala_assets.weights.source import Floats, WeightSource

# f5-tts samples at most about 22 s at a time, the reference included.
_WINDOW_SECONDS = 22
_LONGEST_REFERENCE = 15


def prepare_text(text: str, tokens: set[str], flag: str) -> str:
    text = " ".join(normalize(text.encode(errors="replace").decode()).split())
    if not text:
        raise UserError(flag, "is empty", "Give the words in Sinhala script")
    if digits := re.findall(r"\d+", text):
        log.warning("%s has digits (%s), which are spoken as noise. Spell numbers out.", flag, some(digits))
    if unknown := sorted(set(looked_up(text)) - tokens):
        log.warning("%s has unknown characters, read as spaces: %s", flag, some([*map(spell, unknown)], 10))
    return text


def vocoder_names(weights: WeightSource) -> dict[str, str]:
    names = {plain_name(name).removeprefix(VOCODER): name for name in weights.names()}
    if "head.istft.window" not in names:
        remedy = "Give --vocoder IndicF5's model.safetensors, or charactr/vocos-mel-24khz's pytorch_model.bin"
        raise UserError(weights.path, "carries no Vocos vocoder", remedy)
    return {
        n: name for n, name in names.items() if n.startswith(("backbone.", "head.", "feature_extractor."))
    }


def _load_vocoder(weights: WeightSource, names: dict[str, str]) -> Any:
    import torch
    from vocos import Vocos
    from vocos.feature_extractors import MelSpectrogramFeatures
    from vocos.heads import ISTFTHead
    from vocos.models import VocosBackbone

    state = {short: torch.tensor(weights.load_float32(name)) for short, name in names.items()}
    n_fft, hop, mels = MEL_SPEC["n_fft"], MEL_SPEC["hop_length"], MEL_SPEC["n_mel_channels"]
    try:
        wide, dim = state["backbone.convnext.0.pwconv1.weight"].shape
        layers = sum(name.endswith("dwconv.weight") for name in state)
        vocoder = Vocos(
            MelSpectrogramFeatures(MEL_SPEC["target_sample_rate"], n_fft, hop, mels, padding="center"),
            VocosBackbone(mels, dim, wide, layers),
            ISTFTHead(dim, n_fft, hop, padding="center"),
        )
        vocoder.load_state_dict(state)
    except (KeyError, RuntimeError) as error:
        cause = f"has an incomplete vocoder ({printable(str(error))})"
        raise UserError(weights.path, cause, "Give --vocoder the weights of vocos-mel-24khz") from None
    return vocoder.eval()


def speak(
    model_folder: Path, vocoder: WeightSource, text: str, clip: Path, clip_text: str, steps: int, seed: int
) -> Floats:
    """`model_folder` holds model.safetensors, vocab.txt and architecture.yaml."""
    tokens = set(read_vocab(model_folder / "vocab.txt").tokens)
    text, clip_text = prepare_text(text, tokens, "--text"), prepare_text(clip_text, tokens, "--ref-text")
    # f5-tts joins the two texts, and adds a space only after ASCII.
    clip_text += "" if clip_text[-1] in ".!?" else "."
    samples, rate = read_clip(clip, _LONGEST_REFERENCE)
    names = vocoder_names(vocoder)
    infer, f5 = f5_module("infer.utils_infer"), f5_module("model")
    import torch

    flags = load_architecture(str(model_folder / "architecture.yaml")).flags
    with redirect_stdout(StringIO()):
        checkpoint, vocab = str(model_folder / "model.safetensors"), str(model_folder / "vocab.txt")
        model = infer.load_model(f5.DiT, flags, checkpoint, vocab_file=vocab, device=infer.device)
    decoder = _load_vocoder(vocoder, names).to(infer.device)
    seconds = len(samples) / rate
    most_bytes = int(len(clip_text.encode()) / seconds * (_WINDOW_SECONDS - seconds))
    # f5-tts cuts only at punctuation, and much Sinhala text has none.
    parts = [
        part
        for sentence in infer.chunk_text(text, most_bytes)
        for part in textwrap.wrap(sentence, max(1, most_bytes // 3), break_long_words=False)
    ]
    waves = []
    torch.manual_seed(seed)
    # One at a time: f5-tts would sample them in threads, which share the random stream.
    for number, part in enumerate(parts, 1):
        log.info("Speaking part %d of %d", number, len(parts))
        reference = torch.from_numpy(samples)[None], rate
        with redirect_stdout(sys.stderr):
            process = infer.infer_batch_process(
                reference,
                clip_text,
                [part],
                model,
                decoder,
                progress=None,
                nfe_step=steps,
                device=infer.device,
            )
            waves.append(next(process)[0])
    wave: Floats = np.concatenate(waves)
    if not np.isfinite(wave).all():
        raise UserError(model_folder, "gave audio that is not finite", "Fine-tune with a lower learning_rate")
    return wave
