"""Proximal policy optimization, for MLP and LSTM policies and any space."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from tfharness.agents.base import Agent
from tfharness.agents.collection import Collector
from tfharness.agents.ppo_graph import ExtraLoss
from tfharness.agents.ppo_update import PPOUpdate
from tfharness.agents.starting import StartingPoint
from tfharness.agents.tutor import Tutor
from tfharness.config import PPOConfig
from tfharness.errors import ConfigError, warn
from tfharness.graph.optimizers import Adam
from tfharness.policies.encoders import Encoder
from tfharness.policies.network import CellFactory, HeadedNetwork, Network
from tfharness.policies.observations import image_feeds
from tfharness.policies.stochastic import StochasticPolicy
from tfharness.rollout.envs.batching import Env
from tfharness.rollout.envs.making import EnvKwargs
from tfharness.rollout.record import Rollout
from tfharness.schedules import value_at
from tfharness.spaces import Value
from tfharness.system.machine import require_memory

_DEFAULT_CELL_SIZE = 64


class PPO(Agent):
    """Proximal policy optimization (Schulman et al. 2017), with an MLP or an LSTM.

    Args:
        env: An id, "module:function", a class or function that makes an environment, a
            `Batched`, or one of gymnasium's vector environments.
        config: The settings. By default, `PPOConfig()`.
        seed: Decides the first weights, the episodes and all noise.
        workers: How many processes step the environments, or 0 for none. The result is the
            same for any number.
        ray: The address of a Ray cluster, to run the workers there.
        network: `network(scope, name, input_size)` returns a function from `[rows, input_size]`
            to `[rows, n]`, which replaces the hidden layers of the actor and of each critic.
        encoder: `encoder(scope, name, space)` returns a function from `(obs, training)` to
            `[rows, n]`, which runs before those layers. `obs` has the dicts and tuples of `space`.
        env_kwargs: Arguments for making each environment.
        tutor: Trains the actor in PPO's place for the first steps.
        cell: `cell(scope, name, input_size, units)` returns a cell as `unroll` takes it, in place
            of the LSTM. It gets `lstm_size` units, or 64 if that is 0.
        extra_loss: `extra_loss(minibatch, features)` returns scalar tensors by name, which join the
            actor's loss and the metrics. `minibatch[name]` is an array of `Rollout`, or "advantage"
            or "returns", with a row for each step. `features` is what the actor's head gets.

    Raises:
        ConfigError: An argument can't be used, or a rollout wouldn't fit in memory.
        EnvError: The environment can't be made.
        SpaceError: One of its spaces isn't supported.
    """

    algorithm = "ppo"
    config_type = PPOConfig
    policy_type = StochasticPolicy
    config: PPOConfig
    policy: StochasticPolicy
    _value_memory: np.ndarray | None  # the critic's, between calls of `value`

    def __init__(
        self,
        env: Env,
        config: PPOConfig | None = None,
        *,
        seed: int = 0,
        workers: int = 0,
        ray: str | None = None,
        network: Network | None = None,
        encoder: Encoder | None = None,
        env_kwargs: EnvKwargs | None = None,
        tutor: Tutor | None = None,
        cell: CellFactory | None = None,
        extra_loss: ExtraLoss | None = None,
    ) -> None:
        if not isinstance(config, (PPOConfig, type(None))):
            raise ConfigError(f"PPO takes a PPOConfig, not a {type(config).__name__}.")
        if not isinstance(tutor, (Tutor, type(None))):
            raise ConfigError(f"tutor must be a tfharness.Tutor, not {tutor!r}.")
        if cell is not None and not (config and config.lstm_size):
            config = (config or PPOConfig()).replace(lstm_size=_DEFAULT_CELL_SIZE)
        self.tutor = tutor
        self.extra_loss = extra_loss
        self._lacks_extra_loss = False
        super().__init__(env, config, seed, workers, ray, network, encoder, env_kwargs, cell)

    def close(self) -> None:
        """Closes the tutor and the environments, ends the workers and frees the scope."""
        if self.tutor is not None:
            self.tutor.close()
        super().close()

    def value(
        self, obs: Value, *, episode_start: bool = False, reward: float | None = None
    ) -> float | np.ndarray:
        """Returns the critic's estimate of the discounted return.

        An LSTM critic's memory is carried between calls, so call this once at each step. The
        previous action is the last that `compute_single_action` gave, so call this before that.

        Args:
            obs: An observation, or a batch of them.
            episode_start: Whether to clear the memory first.
            reward: What the previous action earned, for a policy with `use_prev_reward`.

        Returns:
            A number, or `[rows]` for a batch.

        Raises:
            SpaceError: The observation doesn't fit its space.
        """
        policy = self.policy
        if episode_start:
            self._start_episode()
        reads_state = policy.state_size > policy.lstm_width
        state = self._actor.state_after(reward) if reads_state else None
        rows = policy.check_rows(obs, state, chooses=False)
        memory = self._value_memory
        if memory is None or len(memory) != len(rows.columns):
            memory = np.zeros((len(rows.columns), policy.lstm_width), np.float32)
        values, self._value_memory = self.critic_graph.value(
            inputs=policy.inputs(rows.columns, rows.state), state=memory, **image_feeds(rows.images)
        )
        return values if rows.batch else float(values[0])

    def _start_episode(self) -> None:
        super()._start_episode()
        self._value_memory = None

    def _explore(self, obs: Value, reward: float | None, mask: Value) -> Value:
        self._actor.rng = self._sampling_rng
        try:
            return self._actor(obs, reward, mask=mask)
        finally:
            self._actor.rng = None

    def _build(self) -> list[Adam]:
        config, policy = self.config, self.policy
        leaves = policy.observation_space.leaves
        step_bytes = 16 * (policy.input_size + policy.state_size + policy.masks.width + 16)
        step_bytes += sum(leaves[index].low.size for index in policy.layout.image_leaves)
        needed = config.num_envs * config.rollout_steps * step_bytes
        require_memory(needed, "A rollout", "Lower num_envs or rollout_steps.")
        size = policy.codec.continuous_size
        if config.std_factors is not None and len(config.std_factors) != size:
            raise ConfigError(
                f"std_factors has {len(config.std_factors)} values for {size} actions."
            )
        self._collector = Collector(policy, config.num_envs, config.rollout_steps)
        self._update = PPOUpdate(policy, config, self.extra_loss)
        self.actor_graph = self._update.actor
        self.critic_graph = self._update.critic
        return [self.actor_graph.optimizer, self.critic_graph.optimizer]

    def _trained_networks(self) -> list[HeadedNetwork]:
        return [self.policy.actor_network, self.critic_graph.network]

    def _begin(self) -> None:
        config = self.config
        self._state = np.zeros((config.num_envs, self.policy.state_size), np.float32)
        self._set_std(value_at(config.action_std or config.initial_std, 0))

    @classmethod
    def _settings_to_train_on(cls, start: StartingPoint) -> dict[str, Any]:
        if "critic/head/kernel" in start.weights:
            return {"warmup_steps": 0}
        # The first iteration is the critic's alone, so that its guesses can't spoil the actor.
        return {"warmup_steps": 1, "normalizer_steps": 0}

    def _iterate(self, limit: int | None) -> dict[str, float]:
        if self._lacks_extra_loss:
            raise ConfigError(
                "To train on, load this agent with extra_loss=...: a checkpoint holds no code."
            )
        config, step = self.config, self.steps
        normalizer = self.policy.normalizer
        if config.action_std is not None:
            self._set_std(value_at(config.action_std, step))
        normalizer_learns = config.normalizer_steps is None or step < config.normalizer_steps
        # Until a first rollout has shown the features' scales, acting on them would make their
        # units matter. A new actor's outputs hardly depend on them anyway.
        unscaled = normalizer_learns and normalizer.unit_free and step == 0 and not normalizer.count
        rollout = self._collect(hide_columns=unscaled)
        played = ~rollout.idle
        if unscaled:
            normalizer.update(rollout.inputs[played])
        tutor = self.tutor if self.tutor is not None and step < self.tutor.steps else None
        metrics = self._update.run(
            rollout,
            step,
            self._streams["learning"],
            train_actor=tutor is None and step >= config.warmup_steps,
            normalizer_changed=unscaled,
            in_parallel=self.workers >= 2,
        )
        # Only after the critic has finished, since a tutor may change what the critic reads.
        lessons = {} if tutor is None else tutor.teach(self.policy, rollout, step)
        # Only now: the update must see observations just as the acting policy saw them.
        if normalizer_learns and not unscaled:
            normalizer.update(rollout.inputs[played])
        elif not normalizer_learns and played.any():
            self._notice_new_features(rollout.inputs[played])
        return {"mean_reward": self._mean_reward, **lessons, **metrics}

    def _notice_new_features(self, inputs: np.ndarray) -> None:
        """A fixed normalizer would hide for good a feature that has only now begun to vary."""
        normalizer = self.policy.normalizer
        new = normalizer.newly_varying(inputs)
        if new.any():
            normalizer.refit(inputs, new)

    def _collect(self, hide_columns: bool) -> Rollout:
        rollout, results, self._observed, self._state = self._collector.collect(
            self.envs,
            self._observed,
            self._state,
            first_step=self.steps,
            rng=self._streams["acting"],
            hide_columns=hide_columns,
        )
        for result in results:
            self._count_step(result)
        raw_rewards = np.array([result.raw_reward for result in results])[~rollout.idle]
        self._mean_reward = raw_rewards.mean() if raw_rewards.size else 0.0
        self._require_finite(
            {"observation": rollout.inputs, "reward": rollout.reward}, "the environment"
        )
        return rollout

    def _set_std(self, std: float) -> None:
        factors = self.config.std_factors or np.ones(self.policy.codec.continuous_size)
        self.scope.set_weights({"actor/log_std": np.log(std * np.asarray(factors))})

    def _get_state(self) -> dict[str, Any]:
        return {
            "state": self._state,
            "critic_state": self._update.critic_state,
            "rate_factor": self._update.rate_factor,
            "has_extra_loss": self.extra_loss is not None or self._lacks_extra_loss,
            "tutor": None if self.tutor is None else self.tutor.get_state(),
        }

    def _set_state(self, state: Mapping[str, Any]) -> None:
        self._state[...] = state["state"]
        self._update.critic_state[...] = state["critic_state"]
        self._update.rate_factor = state["rate_factor"]
        self._lacks_extra_loss = state["has_extra_loss"] and self.extra_loss is None

    def _set_users_state(self, state: Mapping[str, Any]) -> None:
        if state["tutor"] is None:
            return
        if self.tutor is None:
            warn("This run was still with its tutor. Pass tutor=..., or else PPO takes over now.")
        else:
            self.tutor.set_state(state["tutor"])

    def _forget_episodes(self, ended: np.ndarray) -> None:
        self._state[ended] = 0
        self._update.critic_state[ended] = 0
