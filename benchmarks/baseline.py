"""The usual one-off conversion, written out so that it can be timed: baseline.py INPUT OUTPUT VOCAB."""

import sys

import torch
from ema_pytorch import EMA
from f5_tts.model import CFM, DiT
from f5_tts.model.utils import get_tokenizer
from safetensors.torch import load_file

source, output, vocab = sys.argv[1:]
tensors = load_file(source)
kept = {
    name.replace("_orig_mod.", ""): tensor
    for name, tensor in tensors.items()
    if not name.startswith("vocoder.") and "text_embed.text_embed" not in name
}
vocab_map, tokens = get_tokenizer(vocab, "custom")
transformer = DiT(
    dim=1024, depth=22, heads=16, ff_mult=2, text_dim=512, conv_layers=4, text_num_embeds=tokens
)
ema = EMA(CFM(transformer=transformer, vocab_char_map=vocab_map), include_online_model=False)
ema.load_state_dict(kept, strict=False)
torch.save({"ema_model_state_dict": ema.state_dict()}, output)
print(f"kept {len(kept)}, dropped {len(tensors) - len(kept)}")
