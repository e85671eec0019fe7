"""TD3 (Fujimoto et al. 2018), and DDPG (Lillicrap et al. 2016) as a preset of it."""

from __future__ import annotations

import collections
from typing import Any, ClassVar, Mapping, Sequence, TypeVar

import numpy as np

from tfharness import checkpoint
from tfharness.agents.base import Agent
from tfharness.agents.saved import agent_section
from tfharness.agents.td3_graph import TD3Graph
from tfharness.config import DDPGConfig, TD3Config
from tfharness.errors import ConfigError
from tfharness.graph.optimizers import Adam
from tfharness.policies.deterministic import DeterministicPolicy
from tfharness.policies.network import Network
from tfharness.rollout import exploration as explore
from tfharness.rollout.envs.batching import Env
from tfharness.rollout.replay import ReplayBuffer
from tfharness.schedules import value_at
from tfharness.system import nest
from tfharness.system.files import PathLike

_TD3 = TypeVar("_TD3", bound="TD3")


class TD3(Agent):
    """Twin delayed DDPG, for bounded Box actions, choices, and mixtures of them.

    Args:
        env: An id, "module:function", a function that makes an environment, or a `Batched`.
        config: The settings. By default, `TD3Config()`.
        exploration: An `Exploration`, or a list that is applied in order. By default it is
            Gaussian noise on boxes and epsilon-greedy on choices.
        seed: Decides the first weights, the episodes and all noise.
        workers: How many processes step the environments, or 0 for none. The result is the
            same for any number.
        ray: The address of a Ray cluster, to run the workers there.
        network: `network(scope, name, input_size)` returns a function from `[rows, input_size]`
            to `[rows, n]`, which replaces the hidden layers of the actor and of each critic.

    Attributes:
        replay: The `ReplayBuffer`.
        exploration: What was given as `exploration`, or the default.
        updates: How many times the critics have been updated.

    Raises:
        ConfigError: An argument can't be used, or the buffer wouldn't fit in memory.
        EnvError: The environment can't be made.
        SpaceError: A Box action has no bounds, or the choices have over 1,024 combinations.
    """

    algorithm = "td3"
    config_type: ClassVar[type[TD3Config]] = TD3Config
    policy_type = DeterministicPolicy
    config: TD3Config
    policy: DeterministicPolicy
    _default_noise: ClassVar[type[explore.Exploration]] = explore.GaussianNoise

    def __init__(
        self,
        env: Env,
        config: TD3Config | None = None,
        *,
        exploration: explore.Exploration | Sequence[explore.Exploration] | None = None,
        seed: int = 0,
        workers: int = 0,
        ray: str | None = None,
        network: Network | None = None,
    ) -> None:
        if not isinstance(config, (TD3Config, type(None))):
            raise ConfigError(
                f"{type(self).__name__} takes a {self.config_type.__name__}, not a "
                f"{type(config).__name__}."
            )
        self.exploration: Any = exploration
        super().__init__(env, config, seed, workers, ray, network)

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
        checkpoint.write(path, content)

    @classmethod
    def restore(
        cls: type[_TD3], content: Mapping[str, Any], path: PathLike, env: Env | None, **options: Any
    ) -> _TD3:
        """Does what `load` does, from the `content` of the checkpoint at `path`."""
        saved = agent_section(content, path)
        if options.get("exploration") is None and "exploration" in saved:
            with checkpoint.parsing(path):
                parts = explore.rebuild(saved["exploration"])
            options["exploration"] = parts[0] if len(parts) == 1 else parts
        return super().restore(content, path, env, **options)

    def _build(self) -> list[Adam]:
        policy = self.policy
        if self.exploration is None:
            noise = self._default_noise()
            self.exploration = [noise, explore.EpsilonGreedy()] if policy.codec.counts else noise
        several = isinstance(self.exploration, (list, tuple))
        self._chain = explore.Chain(self.exploration if several else [self.exploration])
        self.replay = ReplayBuffer(
            policy.observation_space, policy.action_space, self.config.replay_capacity
        )
        self.graph = TD3Graph(policy, self.config)
        self.updates = 0
        return self.graph.optimizers

    def _begin(self) -> None:
        self.graph.copy_to_targets()

    def _iterate(self, limit: int | None) -> dict[str, float]:
        config = self.config
        losses = collections.defaultdict(list)
        enough = min(config.warmup_steps, config.replay_capacity)
        for _ in range(min(config.steps_per_iteration, limit or config.steps_per_iteration)):
            self._take_step()
            if self.steps == config.warmup_steps and config.normalize_obs:
                self._fit_normalizer()
            if self.steps >= config.warmup_steps and len(self.replay) >= enough:
                for _ in range(config.updates_per_step):
                    for name, value in self._update().items():
                        losses[name].append(value)
        return {name: float(np.mean(values)) for name, values in losses.items()}

    def _take_step(self) -> None:
        policy = self.policy
        rng = self._streams["acting"]
        obs = nest.take(self._obs, 0)
        if self.steps < self.config.warmup_steps:
            action = policy.action_space.sample(rng)
        else:
            rows = policy.observation_space.encode(self._obs)
            action = nest.take(policy.act_on_rows(rows, np.zeros((1, 0)), None).action, 0)
        context = explore.ExplorationContext(
            nest.map_leaves(np.copy, obs), action, self.steps, rng, policy
        )
        action = policy.action_space.clip(self._chain(context), "The exploration's action")
        self._require_finite(dict(nest.named_leaves(action, "action")), "the exploration's action")

        self._obs, reward, terminated, truncated, info = self.envs.step(nest.take(action, None))
        next_obs = nest.take(info["final_obs"], 0)
        self._require_finite(
            dict(nest.named_leaves(next_obs, "observation"), reward=reward), "the environment"
        )
        self.replay.add(obs, action, reward[0], next_obs, terminated[0], truncated[0])
        if self._count_step(reward, terminated | truncated):
            self._chain.reset()

    def _fit_normalizer(self) -> None:
        rows = self.policy.observation_space.encode(self.replay[:].obs).astype(float)
        # A feature that hasn't moved yet may later, and mustn't be blown up when it does.
        std = np.where(rows.std(axis=0) > self.config.obs_min_std, rows.std(axis=0), 1.0)
        frozen = self.policy.normalizer.frozen
        self.policy.normalizer.set(
            np.where(frozen, 0, rows.mean(axis=0)), np.where(frozen, 1, std), len(rows)
        )

    def _update(self) -> dict[str, float]:
        config, policy = self.config, self.policy
        rng = self._streams["learning"]
        batch = self.replay.sample(config.batch_size, rng)
        obs = policy.observation_space.encode(batch.obs)
        actions = policy.encode_actions(batch.action)
        noise = config.target_noise * rng.standard_normal(actions["continuous"].shape)
        losses, _ = self.graph.update_critics(
            obs=obs,
            **actions,
            reward=batch.reward,
            # A timeout isn't an end, so only termination cuts off the future.
            discount=np.where(batch.terminated, 0.0, config.gamma),
            next_obs=policy.observation_space.encode(batch.next_obs),
            noise=noise,
            learning_rate=value_at(config.critic_learning_rate, self.steps),
        )
        self.updates += 1
        if self.updates % config.policy_delay == 0:
            rate = value_at(config.learning_rate, self.steps)
            losses.update(self.graph.update_actor_and_targets(obs=obs, learning_rate=rate)[0])
        return losses

    def _get_state(self) -> dict[str, Any]:
        return {
            "updates": self.updates,
            "exploration": self._chain.get_state(),
            "replay": self.replay.get_state(),
        }

    def _set_state(self, state: Mapping[str, Any]) -> None:
        self.updates = state["updates"]
        self._chain.set_state(state["exploration"])
        if state["replay"] is not None:
            self.replay.set_state(state["replay"])

    def _forget_episodes(self, ended: np.ndarray) -> None:
        self._chain.reset()


class DDPG(TD3):
    """Deep deterministic policy gradient: `TD3` with one critic, no smoothing and no delay.

    It takes `TD3`'s arguments. By default its config is a `DDPGConfig`, and its noise is
    `OrnsteinUhlenbeckNoise`.
    """

    algorithm = "ddpg"
    config_type = DDPGConfig
    _default_noise = explore.OrnsteinUhlenbeckNoise
