"""The loop that TD3, DDPG, SAC and DQN share: take a step, store it, and update from the buffer."""

from __future__ import annotations

import abc
import collections
import copy
import math
from typing import Any, ClassVar, Mapping, Sequence, TypeVar

import numpy as np

from tfharness import checkpoint
from tfharness.agents.base import Agent
from tfharness.agents.saved import agent_section
from tfharness.agents.starting import StartingPoint
from tfharness.errors import ConfigError
from tfharness.graph.checks import ancestors
from tfharness.graph.compat import Tensor, tf
from tfharness.graph.function import Fetches, Function
from tfharness.graph.optimizers import Adam, TargetNetworks
from tfharness.policies.encoders import Encoder
from tfharness.policies.network import Network
from tfharness.policies.observations import ObservationInput
from tfharness.rollout import exploration as explore
from tfharness.rollout.envs.batching import Env
from tfharness.rollout.envs.making import EnvKwargs
from tfharness.rollout.envs.results import StepResult
from tfharness.rollout.replay import ReplayBuffer
from tfharness.spaces import Value
from tfharness.system import nest
from tfharness.system.files import PathLike

#: The normalizer is updated at least once in this many steps, and more often at first.
_NORMALIZER_INTERVAL = 100
#: After this many steps a scale changes only if it must, since that shifts every Q-value.
_NORMALIZER_STEPS = 1000
#: Then it is fitted to this many transitions, from all over the replay buffer.
_REFIT_ROWS = 2000
_Agent = TypeVar("_Agent", bound="OffPolicyAgent")


class OffPolicyAgent(Agent):
    """An agent that learns from a replay buffer. A subclass builds and runs its updates.

    Args:
        env: An id, "module:function", a class or function that makes an environment, a
            `Batched`, or one of gymnasium's vector environments.
        config: The settings. By default, those of `config_type`.
        exploration: An `Exploration`, or a list that is applied in order. Each algorithm has
            a default.
        seed: Decides the first weights, the episodes and all noise.
        workers: How many processes step the environments, or 0 for none. The result is the
            same for any number.
        ray: The address of a Ray cluster, to run the workers there.
        network: `network(scope, name, input_size)` returns a function from `[rows, input_size]`
            to `[rows, n]`, which replaces the hidden layers of the actor and of each critic.
        encoder: `encoder(scope, name, space)` returns a function from `(obs, training)` to
            `[rows, n]`, which runs before those layers. `obs` has the dicts and tuples of `space`.
        env_kwargs: Arguments for making each environment.

    Attributes:
        replay: The `ReplayBuffer`.
        exploration: What was given as `exploration`, or the default.
        updates: How many times the networks have been updated.
        obs: The updates' input of observations.
        next_obs: Their input of next observations.
        feeds: All of their inputs, by name.

    Raises:
        ConfigError: An argument can't be used, or the buffer wouldn't fit in memory.
        EnvError: The environment can't be made.
        SpaceError: The algorithm can't take such actions.
    """

    #: The class that a config must be of, if that isn't `config_type` itself.
    accepted_config: ClassVar[type | None] = None
    targets: TargetNetworks

    def __init__(
        self,
        env: Env,
        config: Any = None,
        *,
        exploration: explore.Exploration | Sequence[explore.Exploration] | None = None,
        seed: int = 0,
        workers: int = 0,
        ray: str | None = None,
        network: Network | None = None,
        encoder: Encoder | None = None,
        env_kwargs: EnvKwargs | None = None,
    ) -> None:
        if not isinstance(config, (self.accepted_config or self.config_type, type(None))):
            raise ConfigError(
                f"{type(self).__name__} takes a {self.config_type.__name__}, not a "
                f"{type(config).__name__}."
            )
        self.exploration: Any = exploration
        super().__init__(env, config, seed, workers, ray, network, encoder, env_kwargs)

    def save(self, path: PathLike, *, replay: bool = True) -> None:
        """Writes all that is needed to go on exactly as if training had never stopped.

        Args:
            path: The file to write.
            replay: Whether to keep the replay buffer. Without it the file is small, and a loaded
                agent refills the buffer before it learns.

        Raises:
            NonFiniteError: A weight is NaN or infinite. An existing file is left as it is.
            FileError: The file can't be written.
        """
        content = self._content()
        if not replay:
            content["agent"]["replay"] = None
        self._write(path, content)

    @classmethod
    def restore(
        cls: type[_Agent],
        content: Mapping[str, Any],
        path: PathLike,
        env: Env | None,
        **options: Any,
    ) -> _Agent:
        """Does what `load` does, from the `content` of the checkpoint at `path`."""
        saved = agent_section(content, path)
        if options.get("exploration") is None and "exploration" in saved:
            with checkpoint.parsing(path):
                parts = explore.rebuild(saved["exploration"])
            options["exploration"] = parts[0] if len(parts) == 1 else parts
        return super().restore(content, path, env, **options)

    @abc.abstractmethod
    def default_exploration(self) -> explore.Exploration | list[explore.Exploration]:
        """Returns the exploration for when the user gives none."""

    @abc.abstractmethod
    def build_updates(self) -> list[Adam]:
        """Adds the losses and `self.targets` to the policy's scope, and returns every optimizer."""

    @abc.abstractmethod
    def update(self, rng: np.random.RandomState) -> Mapping[str, float]:
        """Learns from one sample of `self.replay`, drawn with `rng`, and returns the losses."""

    def note_transition(self) -> None:
        """Called after each transition that is added to `self.replay`."""

    def feed(self, name: str, *shape: int | None, dtype: type = np.float32) -> Tensor:
        """Returns the updates' input of this name, which is made when it is first asked for."""
        if name not in self.feeds:
            self.feeds[name] = self.scope.placeholder(f"update/{name}", shape, dtype)
        return self.feeds[name]

    def run(self, function: Function, values: Mapping[str, Any]) -> Any:
        """Calls a function of the graph with those of `values` that it takes."""
        return function(**{name: values[name] for name in function.inputs})

    def function(self, outputs: Fetches) -> Function:
        """Returns the function that gives `outputs`, from those of `feeds` that they need."""
        needed = {op.name for op in ancestors(tf.nest.flatten(outputs))}
        return self.scope.function(
            {name: tensor for name, tensor in self.feeds.items() if tensor.op.name in needed},
            outputs,
        )

    def _start_episode(self) -> None:
        super()._start_episode()
        self._sampling_chain: explore.Chain | None = None

    def _explore(self, obs: Value, reward: float | None, mask: Value) -> Value:
        if self._sampling_chain is None:
            # A copy, since noise that drifts is part of the training's state.
            self._sampling_chain = copy.deepcopy(self._chain, {id(self): self})
            self._sampling_chain.reset()
        self._actor.rng = self._sampling_rng
        try:
            action = self._actor(obs, reward, mask=mask)
        finally:
            self._actor.rng = None
        legal = self.policy.check_rows(obs, mask=mask).mask[0]
        obs = self.policy.observation_space.conform(obs, "observation")
        return self._with_noise(self._sampling_chain, obs, action, legal, self._sampling_rng)

    def _build(self) -> list[Adam]:
        policy = self.policy
        if self.envs.num_envs != 1:
            raise ConfigError(
                f"{type(self).__name__} steps one environment, and got a vector of "
                f"{self.envs.num_envs}. Pass an id, or a function that makes one."
            )
        if self.exploration is None:
            self.exploration = self.default_exploration()
        several = isinstance(self.exploration, (list, tuple))
        self._chain = explore.Chain(self.exploration if several else [self.exploration])
        self.replay = ReplayBuffer(
            policy.observation_space, policy.action_space, self.config.replay_capacity
        )
        self._state = np.zeros((1, policy.state_size), np.float32)
        self.updates = 0
        self._normalized_steps = 0  # the steps that the normalizer has seen
        self.obs = ObservationInput(self.scope, policy.layout, "obs")
        self.next_obs = ObservationInput(self.scope, policy.layout, "next_obs")
        self.feeds = {**self.obs.feeds, **self.next_obs.feeds}
        return self.build_updates()

    def _begin(self) -> None:
        self.targets.copy()

    def _take_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        super()._take_weights(weights)
        self._begin()

    @classmethod
    def _settings_to_train_on(cls, start: StartingPoint) -> dict[str, Any]:
        # A normalizer with a floor may be an imported one, which is part of the network.
        is_fixed = start.settings["obs_min_std"] is not None
        return {"random_warmup": False, **({"normalize_obs": False} if is_fixed else {})}

    def _iterate(self, limit: int | None) -> dict[str, float]:
        config = self.config
        losses = collections.defaultdict(list)
        enough = max(min(config.warmup_steps, config.replay_capacity), 1)
        for _ in range(min(config.steps_per_iteration, limit or config.steps_per_iteration)):
            self._take_step()
            if self.steps < config.warmup_steps:
                continue
            if config.normalize_obs:
                self._update_normalizer()
            if len(self.replay) >= enough:
                for _ in range(self._updates_due()):
                    for name, value in self.update(self._streams["learning"]).items():
                        losses[name].append(value)
                    self.updates += 1
        return {name: float(np.mean(values)) for name, values in losses.items()}

    def _updates_due(self) -> int:
        rate = self.config.updates_per_step
        return math.floor(self.steps * rate) - math.floor((self.steps - 1) * rate)

    def _take_step(self) -> None:
        policy, config = self.policy, self.config
        rng = self._streams["acting"]
        obs = nest.take(self._observed.obs, 0)
        mask = policy.training_mask(self._observed, range(1), self.steps)
        state, is_random = self._state, self.steps < config.warmup_steps and config.random_warmup
        if policy.state_size or not is_random:
            columns, images = policy.layout.encode(self._observed.obs)
            if self._lacks_scales():
                columns = np.zeros_like(columns)  # or their units would matter
            actions, self._state, _ = policy.act_on_rows(columns, state, rng, images, mask)
            action = nest.take(actions, 0)
        if is_random:
            action = policy.masks.make_legal(policy.action_space.sample(rng), mask[0], rng)
        action = self._with_noise(self._chain, obs, action, mask[0], rng)

        # A copy, since the environment may change its argument in place.
        result = StepResult.of(self.envs.step(nest.stack([action])))
        self._observed = result.observed
        next_obs = nest.take(result.final.obs, 0)
        self._require_finite({"observation": next_obs, "reward": result.reward}, "the environment")
        if not result.idle[0]:
            next_mask = result.final.mask if policy.takes_mask else None
            self.replay.add(
                obs,
                action,
                result.reward[0],
                next_obs,
                result.terminated[0],
                result.truncated[0],
                next_mask=None if next_mask is None else next_mask[0],
                extras={"state": state[0]} if policy.state_size else None,
            )
            self.note_transition()
        self._count_step(result)
        if result.ended[0]:
            self._forget_episodes(result.ended)

    def _with_noise(
        self,
        chain: explore.Chain,
        obs: Value,
        action: Value,
        mask: np.ndarray,
        rng: np.random.RandomState,
    ) -> Value:
        """What the exploration makes of one action, inside its bounds and legal."""
        policy = self.policy
        own_obs = nest.map_leaves(np.copy, obs)
        own_mask = policy.masks.in_own_order(mask) if policy.takes_mask else None
        context = explore.ExplorationContext(own_obs, action, self.steps, rng, policy, own_mask)
        action = policy.action_space.clip(chain(context), "The exploration's action")
        self._require_finite({"action": action}, "the exploration's action")
        return policy.masks.make_legal(action, mask, rng)

    def _lacks_scales(self) -> bool:
        normalizer = self.policy.normalizer
        is_first = self._normalized_steps == 0 and self.config.normalize_obs
        return is_first and normalizer.unit_free and not normalizer.count

    def _update_normalizer(self) -> None:
        normalizer = self.policy.normalizer
        unseen = self.steps - self._normalized_steps
        if unseen < min(self._normalized_steps, _NORMALIZER_INTERVAL) or not len(self.replay):
            return
        self._normalized_steps = self.steps
        latest = self._columns(slice(-unseen, None))
        if normalizer.count < _NORMALIZER_STEPS:
            normalizer.update(latest)
            return
        outgrown = normalizer.newly_varying(latest) | normalizer.straying(latest)
        if outgrown.any():
            spread = self._columns(slice(None, None, len(self.replay) // _REFIT_ROWS + 1))
            normalizer.refit(np.concatenate([spread, latest]), outgrown)

    def _columns(self, rows: slice) -> np.ndarray:
        return self.policy.layout.encode(self.replay[rows].obs).columns.astype(float)

    def _get_state(self) -> dict[str, Any]:
        return {
            "updates": self.updates,
            "normalized_steps": self._normalized_steps,
            "state": self._state,
            "exploration": self._chain.get_state(),
            "replay": self.replay.get_state(),
        }

    def _set_state(self, state: Mapping[str, Any]) -> None:
        self.updates = state["updates"]
        self._normalized_steps = state["normalized_steps"]
        self._state = np.array(state["state"])
        if state["replay"] is not None:
            self.replay.set_state(state["replay"])

    def _set_users_state(self, state: Mapping[str, Any]) -> None:
        self._chain.set_state(state["exploration"])

    def _forget_episodes(self, ended: np.ndarray) -> None:
        self._state = np.zeros_like(self._state)
        self._chain.reset()
