"""TD3 (Fujimoto et al. 2018), and DDPG (Lillicrap et al. 2016) as a preset of it."""

from __future__ import annotations

import collections
from typing import Any, Mapping, Sequence

import numpy as np

from tfharness import checkpoint
from tfharness.agents.base import Agent, Env, agent_section
from tfharness.agents.td3_graph import TD3Graph
from tfharness.config import DDPGConfig, TD3Config
from tfharness.errors import ConfigError
from tfharness.policies.deterministic import DeterministicPolicy
from tfharness.policies.tower import Network
from tfharness.rollout import exploration as explore
from tfharness.rollout.replay import ReplayBuffer
from tfharness.schedules import value_at
from tfharness.system import nest
from tfharness.system.files import PathLike


class TD3(Agent):
    """For bounded Box actions, choices, and hybrids of them.

    `exploration` is an `Exploration`, or a list that is applied in order. By default it is noise
    on boxes and epsilon-greedy on choices.
    """

    algorithm, config_type, policy_type = "td3", TD3Config, DeterministicPolicy
    config: TD3Config
    policy: DeterministicPolicy
    _default_noise: Any = explore.GaussianNoise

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
        """Without `replay` the file is small, and a loaded agent refills it before it learns."""
        content = self._content()
        if not replay:
            content["agent"]["replay"] = None
        checkpoint.write(path, content)

    @classmethod
    def restore(
        cls, content: Mapping[str, Any], path: PathLike, env: Env | None, **options: Any
    ) -> Any:
        saved = agent_section(content, path)
        if options.get("exploration") is None and "exploration" in saved:
            with checkpoint.parsing(path):
                parts = explore.rebuild(saved["exploration"])
            options["exploration"] = parts[0] if len(parts) == 1 else parts
        return super().restore(content, path, env, **options)

    def _build(self) -> None:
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

    def _begin(self) -> None:
        self.graph.copy_to_targets()

    def _iterate(self, limit: int | None) -> dict[str, float]:
        config, losses = self.config, collections.defaultdict(list)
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
        policy, rng, obs = self.policy, self._streams["acting"], nest.take(self._obs, 0)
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
        config, policy, rng = self.config, self.policy, self._streams["learning"]
        batch = self.replay.sample(config.batch_size, rng)
        obs, actions = (
            policy.observation_space.encode(batch.obs),
            policy.encode_actions(batch.action),
        )
        noise = config.target_noise * rng.standard_normal(actions["continuous"].shape)
        losses, _ = self.graph.update_critics(
            obs=obs,
            **actions,
            reward=batch.reward,
            # A timeout isn't an end, so only termination cuts off the future.
            discount=config.gamma * ~batch.terminated,
            next_obs=policy.observation_space.encode(batch.next_obs),
            noise=np.clip(noise, -config.target_noise_clip, config.target_noise_clip),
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
    """TD3 with a `DDPGConfig`, and Ornstein-Uhlenbeck noise by default."""

    algorithm, config_type = "ddpg", DDPGConfig
    _default_noise = explore.OrnsteinUhlenbeckNoise
