"""Chooses the device that a model runs on, and shares a machine's GPUs among fine-tunes."""

import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sinhala_assets.errors import CircumstanceError, UserError, printable
from sinhala_assets.files import locked, log, user_folder

# Of the memory that is free. CUDA itself needs the rest.
_SHARE_ON_WSL = 0.92


class Gpu(NamedTuple):
    """`name` is as CUDA_VISIBLE_DEVICES has it, and `lock` is held for as long as it is ours."""

    name: str
    lock: int


def count_gpus() -> int:
    """Counts the GPUs. It raises an error if torch sees one and cannot use it."""
    import torch

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        count = int(torch.cuda.device_count())
        is_usable = torch.cuda.is_available()
    if count and not is_usable:
        why = printable(str(said[-1].message), 200) if said else "its driver may be too old"
        update = "Update the driver, or install a torch for an older CUDA"
        remedy = f"{update}. To use the CPU, set CUDA_VISIBLE_DEVICES to nothing"
        raise CircumstanceError("the GPU", f"cannot be used by torch {torch.__version__} ({why})", remedy)
    for index in range(count):
        _require_kernels(index)
    return count


def _require_kernels(index: int) -> None:
    """torch calls a GPU available even if it has no code for it, and fails at the first operation."""
    import torch

    major, minor = torch.cuda.get_device_capability(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # Machine code runs on later GPUs of its own generation, and PTX on any later one.
    older = [(kind, int(own)) for kind, own, sub in built if (int(own), int(sub)) <= (major, minor)]
    if not built or any(kind == "compute" or own == major for kind, own in older):
        return
    for_old_gpus = "torch and torchaudio for CUDA 12.6, from download.pytorch.org/whl/cu126"
    which = "a newer torch" if older else for_old_gpus
    name = torch.cuda.get_device_name(index)
    cause = f"is a {name} (sm_{major}{minor}), for which torch {torch.__version__} has no kernels"
    remedy = f"Install {which}. To use another GPU or the CPU, set CUDA_VISIBLE_DEVICES to it or to nothing"
    raise CircumstanceError("the GPU", cause, remedy)


def prepared(device: Any) -> Any:
    """Sets what torch needs to work well on a GPU, and returns the device."""
    import torch

    if device.type == "cuda":
        # cuDNN's attention plans again for each new length, and nearly every sentence has another.
        torch.backends.cuda.enable_cudnn_sdp(False)
        if "microsoft" in platform.release().lower():
            # WSL spills to system memory instead of failing, so a batch that is too large would only crawl.
            free, total = torch.cuda.mem_get_info(device)
            ours = free + torch.cuda.memory_reserved(device)
            torch.cuda.set_per_process_memory_fraction(_SHARE_ON_WSL * ours / total, device.index)
    return device


def choose_device(name: str = "auto") -> Any:
    """Returns torch's device for a name. `auto` is a usable GPU, or else the CPU."""
    import torch

    if name == "auto":
        try:
            return prepared(torch.device("cuda" if count_gpus() else "cpu"))
        except CircumstanceError as error:
            log.warning("The CPU is used, since the GPU %s. %s.", error.cause, error.remedy)
            return torch.device("cpu")
    found = re.fullmatch(r"cpu|cuda(?::(\d{1,3}))?", name)
    if not found:
        raise UserError("`device`", f"is {printable(name)}", "Give auto, cpu, cuda, or one such as cuda:1")
    if name != "cpu" and int(found[1] or 0) >= (count := count_gpus()):
        cause = f"is {name}, and torch finds {count} GPUs"
        raise CircumstanceError("`device`", cause, "Give another, or cpu")
    return prepared(torch.device(name))


def describe_device(device: Any) -> str:
    """Returns the name of the GPU or the processor."""
    import torch

    if device.type == "cuda":
        return str(torch.cuda.get_device_name(device))
    with suppress(OSError, IndexError):
        return str(re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0])
    return platform.machine()


@contextmanager
def claimed_gpus(processes: int) -> Iterator[list[Gpu]]:
    """Locks a GPU for each process, or with 0 all that are free. Yields none on a machine with no GPU."""
    import torch

    count = count_gpus()
    gpus: list[Gpu] = []
    if 0 < count < processes:
        cause = f"is {processes}, and there are {count} GPUs"
        raise UserError("`processes`", cause, f"Give {count} at most, or 0")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = [name.strip() for name in visible.split(",")] if visible else [*map(str, range(count))]
    with ExitStack() as stack:
        for index, name in enumerate(names[:count]):
            # The parts of one GPU that MIG makes may share its id.
            identity = name if name.startswith("MIG-") else torch.cuda.get_device_properties(index).uuid
            if len(gpus) < (processes or count):
                with suppress(BlockingIOError):
                    path = user_folder() / "gpus" / f"{str(identity).replace('/', '-')}.lock"
                    gpus.append(Gpu(name, stack.enter_context(locked(path, wait=False))))
        if count and len(gpus) < max(1, processes):
            cause = f"{count - len(gpus)} of {count} are being used by another fine-tune"
            raise CircumstanceError("the GPUs", cause, "Wait for it to end, or stop it")
        yield gpus


def is_out_of_memory(error: BaseException) -> bool:
    """Says whether an error, of Python, torch or CUDA, is for want of memory."""
    said = re.search("out of memory|can't allocate memory|ALLOC_FAILED", str(error))
    return isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError" or bool(said)
