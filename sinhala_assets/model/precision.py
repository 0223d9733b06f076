"""Matrix products in each dtype, and which are faster on a device. Importing this imports torch."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch.nn import functional

HALVES = {"bf16": torch.bfloat16, "fp16": torch.float16}
# A narrower model spends its time elsewhere, so no dtype would make it faster.
_NARROWEST = 512
_LEAST_GAIN = 1.3


@contextmanager
def tensor_floats(allowed: bool) -> Iterator[None]:
    """Lets a GPU round float32 products to TF32, or forbids it. The switch is the whole process's."""
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv
    before = [switch.fp32_precision for switch in switches]
    for switch in switches:
        switch.fp32_precision = "tf32" if allowed else "ieee"
    try:
        yield
    finally:
        for switch, value in zip(switches, before, strict=True):
            switch.fp32_precision = value


def linear(weight: Any, bias: Any, precision: str) -> Callable[[Any], Any]:
    """Returns a linear layer for inference. It gives 16-bit values in bf16 and fp16, and else float32."""
    if dtype := HALVES.get(precision):
        weight = weight.to(dtype)
        bias = bias.to(dtype)
        return lambda values: functional.linear(values.to(dtype), weight, bias)
    if precision == "int8":
        return _int8_linear(weight, bias)
    if weight.is_cpu and torch.backends.mkldnn.is_available():
        # torch's default is MKL, which is a fifth slower than oneDNN on AMD's processors.
        return lambda values: torch.ops.mkldnn._linear_pointwise(values, weight, bias, "none", [], "")
    return lambda values: functional.linear(values, weight, bias)


def _int8_linear(weight: Any, bias: Any) -> Callable[[Any], Any]:
    """Each frame has its own scale. Weights get 7 bits, since sums of 8 overflow on a CPU without VNNI."""
    scales = weight.abs().amax(dim=1).clamp(min=1e-12) / 63
    packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().to(torch.int8), None)
    zeros = torch.zeros(len(scales), dtype=torch.long)

    def multiply(values: Any) -> Any:
        own = values.abs().amax(dim=-1, keepdim=True).clamp(min=1e-12) / 127
        codes = (values / own).add_(128.5).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 128, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(bias, product, own, out=product)

    return multiply


def time_of(work: Callable[[], object], device: Any, repeats: int = 3) -> float:
    """Returns the seconds of the quickest of several runs, after one that warms up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def faster_than_float32(precisions: list[str], width: int, device: Any) -> list[str]:
    """Times a layer of that width in each type. Returns those that gain, the fastest first."""
    if width < _NARROWEST:
        return []
    generator = torch.Generator().manual_seed(0)
    seconds = {}
    frames = 16384 if device.type == "cuda" else 512
    values = torch.randn(frames, width, generator=generator).to(device)
    weight = torch.randn(2 * width, width, generator=generator).to(device)
    for precision in ("fp32", *precisions):
        # A device may not have a type at all.
        with suppress(RuntimeError, AttributeError), tensor_floats(precision == "tf32"):
            layer = linear(weight, weight[:, 0].clone(), precision)
            seconds[precision] = time_of(partial(layer, values), device)
    return sorted((p for p in seconds if seconds[p] * _LEAST_GAIN < seconds["fp32"]), key=seconds.__getitem__)
