"""The supervised training loop: its schedule, saves and validation, for any course."""

import math
from collections.abc import Iterator
from typing import Any, Protocol

import torch
from accelerate import Accelerator
from peft import PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from torch import Tensor
from tqdm import tqdm

from trainers.runs import Run, average_gradients
from trainers.sl_settings import Settings

_SAVE_SECONDS = 120
_VALIDATIONS = 5  # in a run
_WARM_UP = 0.02  # of a run


class Course(Protocol):
    """What a kind of model learns from, and its loss."""

    epoch_length: int  # in dialogues

    def batches(self, first: int, size: int, accelerator: Accelerator) -> Iterator[Any]:
        """This process's part of each step, after the `first` dialogues."""

    def learn(self, batch: Any) -> Tensor:
        """Backpropagate the mean loss of a batch, and return it."""

    def validate(self) -> dict[str, float]:
        """Empty if nothing is held out."""


def rate_share(done: float) -> float:
    """Of the peak learning rate, with that share of the run done."""
    return min(1, (done + _WARM_UP / 20) / _WARM_UP) * min(1, math.sqrt(1 - done), 3 * (1 - done))


def fit(
    model: PeftModel,
    course: Course,
    settings: Settings,
    run: Run,
    accelerator: Accelerator,
    kept: dict[str, Any],
) -> dict[str, Any]:
    """Returns the record of the training. `kept` is part of it, and of every save."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0.01, fused=True)
    seen, seconds, curve = 0, 0.0, []
    if saved := run.resume():
        set_peft_model_state_dict(model, saved["adapter"])
        optimizer.load_state_dict(saved["optimizer"])
        seen, seconds, curve = saved["seen"], saved["seconds"], saved["curve"]

    def done() -> float:
        by_time = seconds / (60 * settings.minutes) if settings.minutes else 0.0
        return max(seen / (settings.epochs * course.epoch_length), by_time)

    def save() -> None:
        adapter = get_peft_model_state_dict(model, save_embedding_layers=False)
        run.save(
            {
                "adapter": adapter,
                "optimizer": optimizer.state_dict(),
                "seen": seen,
                "seconds": seconds,
                "curve": curve,
                "kept": kept,
            }
        )

    model.train()
    per_step = settings.batch_size * accelerator.num_processes
    batches, saved_at = course.batches(seen, settings.batch_size, accelerator), seconds
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    quiet = not accelerator.is_main_process
    with tqdm(
        desc=run.name, total=1, initial=min(done(), 1), bar_format=layout, disable=quiet, mininterval=5
    ) as bar:
        try:
            while (share := done()) < 1:
                began = run.clock()
                optimizer.param_groups[0]["lr"] = settings.learning_rate * rate_share(share)
                loss = course.learn(next(batches))
                average_gradients(accelerator, parameters)
                torch.nn.utils.clip_grad_norm_(parameters, 1.0)
                optimizer.step()
                optimizer.zero_grad()
                seen += per_step
                seconds += run.seconds_since(began)
                bar.set_postfix(dialogues=seen, loss=f"{loss:.3f}", refresh=False)
                bar.update(min(done(), 1) - bar.n)
                run.report(step := seen // per_step, done(), {"loss": loss.item()})
                due = int(min(done(), 1) * _VALIDATIONS) > int(share * _VALIDATIONS)
                if due and not quiet and (figures := course.validate()):
                    run.report(step, done(), {f"validation_{key}": figures[key] for key in figures})
                    curve.append({"dialogues": seen, **figures})
                    bar.write(f"validation: {curve[-1]}", file=bar.fp)
                if seconds - saved_at > _SAVE_SECONDS:
                    save()
                    saved_at = seconds
        except KeyboardInterrupt:
            save()
            raise
    save()  # a policy may be still to train
    epochs = round(seen / course.epoch_length, 2)
    device = torch.cuda.get_device_name() if accelerator.device.type == "cuda" else accelerator.device.type
    return kept | {
        "dialogues_seen": seen,
        "epochs": epochs,
        "minutes": round(seconds / 60, 1),
        "device": device,
        "validation": curve,
    }
