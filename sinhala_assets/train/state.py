"""The trainer's whole state: the model, its EMA and the optimizer. Importing this imports torch."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from ema_pytorch import EMA
from safetensors.torch import load_file

from sinhala_assets.errors import CircumstanceError, UserError
from sinhala_assets.files import replacing
from sinhala_assets.model.device import is_out_of_memory
from sinhala_assets.train import checkpoints
from sinhala_assets.train.launcher import TrainerArguments
from sinhala_assets.weights.torch_file import DTYPE_NAMES
from sinhala_assets.weights.writers import FOR_TORCH, write_safetensors


class TrainerState:
    """Only the main process has an `ema`."""

    def __init__(self, model: Any, args: TrainerArguments, is_main: bool) -> None:
        self.model = model
        self._args = args
        # The decay counts every update, so at the usual `update_every` of 10 it would lag ten times too far.
        self.ema = (
            EMA(model, include_online_model=False, update_every=1, use_foreach=True) if is_main else None
        )
        if args.adam_8bit:
            from bitsandbytes.optim import AdamW8bit

            self.optimizer = AdamW8bit(model.parameters(), lr=args.learning_rate)
        else:
            self.optimizer = torch.optim.AdamW(model.parameters(), lr=args.learning_rate, fused=True)

    def load(self, path: Path, report: Callable[[str], None]) -> int:
        """Loads a whole state or EMA weights alone, and returns their update."""
        state = torch.load(path, "cpu", weights_only=True) if path.suffix == ".pt" else {}
        ema = state.get("ema_model_state_dict") or load_file(path)
        prefix = "ema_model."
        weights = {name.removeprefix(prefix): w for name, w in ema.items() if name.startswith(prefix)}
        self.model.load_state_dict(state.get("model_state_dict", weights))
        if self.ema:
            self.ema.load_state_dict(ema)
        if optimizer := state.get("optimizer_state_dict"):
            # Only torch's own AdamW has this option, and neither can use the other's moments.
            if ("fused" in optimizer["param_groups"][0]) != self._args.adam_8bit:
                self.optimizer.load_state_dict(optimizer)
            else:
                report("The optimizer is of another kind than before, and starts afresh")
        return int(ema["step"])

    def save(self, update: int) -> None:
        """Saves the EMA weights, then the whole state, under f5-tts's names. Both are atomic."""
        assert self.ema
        args = self._args
        folder = Path(args.folder)
        ema = self.ema.state_dict()
        layout = {name: (DTYPE_NAMES[tensor.dtype], tuple(tensor.shape)) for name, tensor in ema.items()}
        state = {
            "model_state_dict": self.model.state_dict(),
            "optimizer_state_dict": self.optimizer.state_dict(),
            "ema_model_state_dict": ema,
            "update": update,
        }
        try:
            path = checkpoints.checkpoint_path(folder, update)
            sha256 = write_safetensors(path, layout, lambda n: [ema[n].cpu().numpy().tobytes()], FOR_TORCH)
            checkpoints.add_checkpoint(folder, update, sha256, args.keep_saves, args.record)
            with replacing(folder / checkpoints.TRAINER_STATE) as file:
                torch.save(state, file)
        except (UserError, OSError, RuntimeError) as error:
            if is_out_of_memory(error):
                raise
            free = shutil.disk_usage(folder).free
            cause = f"could not be saved at update {update}, with {free / 1e9:.2g} GB of the disk free"
            remedy = "Free some disk space, then start it again to resume from the last intact checkpoint"
            raise CircumstanceError(folder / checkpoints.TRAINER_STATE, cause, remedy) from None
