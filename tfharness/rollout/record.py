"""The steps that PPO collects in one iteration."""

from __future__ import annotations

import dataclasses
from typing import Iterator, Mapping

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Rollout(Mapping[str, np.ndarray]):
    """One iteration's steps. Every array has the shape `[time, environments, ...]`.

    It is also a mapping from names to the arrays, all but the images and the extras.

    Attributes:
        inputs: What the policy was fed: the encoded observation, not yet normalized, then the
            previous action and reward if the policy reads them. `[..., policy.input_size]`.
        state: The policy's memory before the step, `[..., policy.state_size]`.
        outputs: The actor's outputs: the continuous actions' means, then each choice's logits.
        continuous: The continuous actions that were drawn, before rescaling and clipping.
        choices: The choices that were drawn, counting from 0.
        reward: What each step earned.
        terminated: Whether the step ended its episode for good.
        truncated: Whether a time limit cut the episode short at this step.
        next_inputs: The `inputs` that the step led to, before any reset.
        mask: Which values of the choices were legal, `[..., policy.masks.width]`.
        idle: Whether the environment ignored the action, and spent the step on restarting, as
            some of gymnasium's vector environments do. Such a step isn't trained on.
        images: The uint8 images that go to the encoder. They aren't part of `inputs`.
        final_images: The images that the steps in `cut` led to, each `[cut.sum(), ...]`.
        extras: The numbers and arrays that every step had in its `info["extras"]`, by name.
    """

    inputs: np.ndarray
    state: np.ndarray
    outputs: np.ndarray
    continuous: np.ndarray
    choices: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    next_inputs: np.ndarray
    mask: np.ndarray
    idle: np.ndarray
    images: tuple[np.ndarray, ...]
    final_images: tuple[np.ndarray, ...]
    extras: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def ended(self) -> np.ndarray:
        """Whether each step was its episode's last, for either reason."""
        return self.terminated | self.truncated

    @property
    def cut(self) -> np.ndarray:
        """The steps whose episodes go on unseen: a time limit's, and the rollout's last."""
        cut = self.truncated.copy()
        cut[-1] = True
        return cut

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays())

    def __len__(self) -> int:
        return len(self._arrays())

    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}


def as_rows(array: np.ndarray) -> np.ndarray:
    """Returns `[time, environments, ...]` as `[steps, ...]`."""
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
