"""Finds the fastest dtype that agrees with float32 on one voice and device, and remembers it."""

from dataclasses import dataclass
from typing import Any

import torch

from sinhala_assets.cache import machine_cache
from sinhala_assets.files import log
from sinhala_assets.model.device import describe_device
from sinhala_assets.model.precision import faster_than_float32
from sinhala_assets.options import DEFAULT_CFG
from sinhala_assets.speech.f5.flow import Flow, Item

# Raise it when the same voice would be judged otherwise.
_VERSION = 1
_CANDIDATES = {"cpu": ["bf16", "fp16", "int8"], "cuda": ["fp16", "bf16", "tf32"]}
_TIMES = torch.tensor([0.02, 0.3, 0.8])
# Rounding may add this share to the squared error that the model makes anyway.
MOST_ADDED_ERROR = 0.0025


@dataclass(frozen=True)
class _Choice:
    precision: str
    added_errors: dict[str, float]


class Probe:
    """Has a model fill in the second half of a real clip from noise, as in training, at a few times."""

    def __init__(self, exact: Flow, mel: Any, tokens: Any) -> None:
        noise = torch.randn(mel.shape, generator=torch.Generator().manual_seed(0))
        self._item = Item(mel[: len(mel) // 2], tokens, noise)
        self._truth = mel - noise
        self._states = [torch.lerp(noise, mel, time)[None] for time in _TIMES]
        self._wanted = self._velocities_of(exact)

    def _velocities_of(self, flow: Flow) -> Any:
        field = flow.field([self._item], DEFAULT_CFG)
        pairs = zip(self._states, flow.modulations(_TIMES), strict=True)
        return torch.cat([field(state.to(flow.device), own).cpu() for state, own in pairs])

    def added_error(self, flow: Flow) -> float:
        """Returns the share of error that a flow's rounding adds at the worst time, or infinity."""
        half = len(self._item.prompt)
        errors = self._velocities_of(flow) - self._wanted, self._wanted - self._truth, self._wanted
        added, own, size = (values[:, half:].square().mean(dim=(1, 2)) for values in errors)
        # An untrained model's error is larger than its output, and would hide any rounding.
        return float((added / torch.minimum(own, size)).nan_to_num(torch.inf, torch.inf).max())


def fastest_flow(dit: Any, weights_sha256: str, mel: Any, tokens: Any) -> Flow:
    """Returns the flow in the fastest dtype that agrees on the reference's `mel` and `tokens`."""
    device = dit.proj_out.weight.device
    exact = Flow(dit, "fp32")
    key = [_VERSION, weights_sha256, describe_device(device), torch.__version__]
    if known := machine_cache().read("precision", key, _Choice):
        return Flow(dit, known.precision)
    chosen = exact
    errors = {}
    probe = None
    for precision in faster_than_float32(_CANDIDATES[device.type], dit.dim, device):
        probe = probe or Probe(exact, mel, tokens)
        flow = Flow(dit, precision)
        errors[precision] = min(probe.added_error(flow), 1e9)
        agrees = errors[precision] <= MOST_ADDED_ERROR
        verdict = "agrees with float32, and is used" if agrees else "is too far from float32, and is not used"
        percent = 100 * errors[precision]
        log.info("On this voice, %s %s: it adds %.2g%% to the error", precision, verdict, percent)
        if agrees:
            chosen = flow
            break
    machine_cache().write("precision", key, _Choice, _Choice(chosen.precision, errors))
    return chosen
