"""Proximal policy optimization, for MLP and LSTM policies and any space."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Mapping, Sequence

import numpy as np

from tfharness.agents.base import Agent
from tfharness.agents.ppo_graph import ActorGraph, CriticGraph
from tfharness.agents.tutor import Tutor
from tfharness.config import PPOConfig
from tfharness.errors import ConfigError, warn
from tfharness.graph.function import Function
from tfharness.graph.optimizers import Adam
from tfharness.policies.network import Network
from tfharness.policies.stochastic import StochasticPolicy
from tfharness.rollout import returns
from tfharness.rollout.envs.batching import Env
from tfharness.rollout.record import Rollout, as_rows
from tfharness.schedules import value_at
from tfharness.system import nest
from tfharness.system.machine import require_memory

#: An update stops early once an epoch's KL is this many times its target.
_KL_OVERSHOOT = 3.0


class PPO(Agent):
    """Proximal policy optimization (Schulman et al. 2017), with an MLP or an LSTM.

    Args:
        env: An id, "module:function", a function that makes an environment, or a `Batched`.
        config: The settings. By default, `PPOConfig()`.
        seed: Decides the first weights, the episodes and all noise.
        workers: How many processes step the environments, or 0 for none. The result is the
            same for any number.
        ray: The address of a Ray cluster, to run the workers there.
        network: `network(scope, name, input_size)` returns a function from `[rows, input_size]`
            to `[rows, n]`, which replaces the hidden layers of the actor and of each critic.
        tutor: Trains the actor in PPO's place for the first steps.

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

    def __init__(
        self,
        env: Env,
        config: PPOConfig | None = None,
        *,
        seed: int = 0,
        workers: int = 0,
        ray: str | None = None,
        network: Network | None = None,
        tutor: Tutor | None = None,
    ) -> None:
        if not isinstance(config, (PPOConfig, type(None))):
            raise ConfigError(f"PPO takes a PPOConfig, not a {type(config).__name__}.")
        if not isinstance(tutor, (Tutor, type(None))):
            raise ConfigError(f"tutor must be a tfharness.Tutor, not {tutor!r}.")
        self.tutor = tutor
        super().__init__(env, config, seed, workers, ray, network)

    def close(self) -> None:
        """Closes the tutor and the environments, ends the workers and frees the scope."""
        if self.tutor is not None:
            self.tutor.close()
        super().close()

    def _build(self) -> list[Adam]:
        config, policy = self.config, self.policy
        floats = (
            config.num_envs * config.rollout_steps * (policy.input_size + policy.state_size + 16)
        )
        require_memory(16 * floats, "A rollout", "Lower num_envs or rollout_steps.")
        size = policy.codec.continuous_size
        if config.std_factors is not None and len(config.std_factors) != size:
            raise ConfigError(
                f"std_factors has {len(config.std_factors)} values for {size} actions."
            )
        self.actor_graph = ActorGraph(policy, config)
        self.critic_graph = CriticGraph(policy, config)
        return [self.actor_graph.optimizer, self.critic_graph.optimizer]

    def _begin(self) -> None:
        config = self.config
        self._state = np.zeros((config.num_envs, self.policy.state_size), np.float32)
        self._critic_state = np.zeros((config.num_envs, self.policy.lstm_width), np.float32)
        self._rate_factor = 1.0  # what steering by KL has made of the learning rate
        self._set_std(value_at(config.action_std or config.initial_std, 0))

    def _iterate(self, limit: int | None) -> dict[str, float]:
        config, step = self.config, self.steps
        if config.action_std is not None:
            self._set_std(value_at(config.action_std, step))
        rollout = self._collect()
        self._require_finite(
            {"observation": rollout.inputs, "reward": rollout.reward}, "the environment"
        )
        metrics = self._update(rollout, step)
        # Only now: the update must see observations just as the acting policy saw them.
        if config.normalizer_steps is None or step < config.normalizer_steps:
            self.policy.normalizer.update(rollout.inputs)
        return metrics

    def _collect(self) -> Rollout:
        policy = self.policy
        rng = self._streams["acting"]
        steps = []
        encode = policy.observation_space.encode
        obs, state = encode(self._obs), self._state
        for _ in range(self.config.rollout_steps):
            action, next_state, drawn = policy.act_on_rows(obs, state, rng)
            self._obs, reward, terminated, truncated, info = self.envs.step(action)
            next_state = policy.with_reward(next_state, reward)
            ended = terminated | truncated
            steps.append(
                {
                    **drawn,
                    "inputs": policy.inputs(obs, state),
                    "state": state,
                    "reward": reward,
                    "terminated": terminated,
                    "truncated": truncated,
                    "next_inputs": policy.inputs(encode(info["final_obs"]), next_state),
                }
            )
            obs, state = encode(self._obs), next_state
            if self._count_step(reward, ended):
                state = np.where(ended[:, None], np.float32(0), state)
        self._state = state
        return Rollout(**nest.stack(steps))

    def _update(self, rollout: Rollout, step: int) -> dict[str, float]:
        config = self.config
        ended = rollout.ended
        values, next_values, critic_states = self._values(rollout, ended)
        advantage = returns.advantages(
            rollout.reward,
            values,
            next_values,
            rollout.terminated,
            rollout.truncated,
            gamma=config.gamma,
            gae_lambda=config.gae_lambda,
        )
        targets = values + advantage
        self.critic_graph.normalizer.update(targets.reshape(-1, 1))

        rows = {name: as_rows(rollout[name]) for name in ("inputs", "continuous", "choices")}
        rows["log_prob"] = self.actor_graph.log_prob(
            outputs=as_rows(rollout.outputs),
            continuous=rows["continuous"],
            choices=rows["choices"],
        )
        rows["advantage"] = as_rows(
            (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        ).astype(np.float32)
        actor_data = self._as_samples(rows, rollout.state[..., : self.policy.lstm_width], ended)
        rows = {"inputs": rows["inputs"], "returns": as_rows(targets[..., None]).astype(np.float32)}
        critic_data = self._as_samples(rows, critic_states, ended)

        samples = len(actor_data["inputs"])
        parts = int(np.clip(round(ended.size / config.minibatch_size), 1, samples))
        shuffles = [self._streams["learning"].permutation(samples) for _ in range(config.epochs)]
        epochs = [np.array_split(order, parts) for order in shuffles]
        rate = {"learning_rate": value_at(config.critic_learning_rate, step)}
        # Actor and critic share nothing, so updating them side by side changes no bit.
        with ThreadPoolExecutor(1) as side:
            critic = side.submit(_run_epochs, self.critic_graph.update, critic_data, epochs, rate)
            if self.workers < 2:
                critic.result()
            actor: Mapping[str, float] = {}
            if self.tutor is not None and step < self.tutor.steps:
                actor = self.tutor.teach(self.policy, rollout, step)
            elif step >= config.warmup_steps:
                actor = self._update_actor(actor_data, epochs, step)
        return {
            "mean_reward": rollout.reward.mean(),
            **actor,
            **critic.result(),
            "explained_variance": 1 - advantage.var() / (targets.var() + 1e-12),
        }

    def _update_actor(
        self, data: Mapping[str, np.ndarray], epochs: Sequence[Sequence[np.ndarray]], step: int
    ) -> dict[str, float]:
        config = self.config
        rate = self._rate_factor * value_at(config.learning_rate, step)
        settings = {"learning_rate": rate, "clip_ratio": value_at(config.clip_ratio, step)}
        if config.entropy_coef:
            settings["entropy_coef"] = value_at(config.entropy_coef, step)
        target = np.inf if config.target_kl is None else value_at(config.target_kl, step)
        for epoch in epochs:
            metrics = _run_epochs(self.actor_graph.update, data, [epoch], settings)
            if metrics["kl"] > _KL_OVERSHOOT * target:
                break
        if config.target_kl is not None:
            # KL grows about as the square of the rate.
            correction = np.clip(np.sqrt(target / max(metrics["kl"], 1e-12)), 0.5, 1.5)
            self._rate_factor = float(np.clip(self._rate_factor * correction, 1e-3, 30.0))
        return {**metrics, "learning_rate": rate}

    def _values(
        self, rollout: Rollout, ended: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The value before and after each step, and the critic's state before it."""
        value, inputs = self.critic_graph.value, rollout.inputs
        before, after = np.zeros((2, *ended.shape, self.policy.lstm_width), np.float32)
        if self.policy.lstm_width:
            values = np.empty(ended.shape)
            for t in range(len(ended)):
                before[t] = self._critic_state
                values[t], after[t] = value(inputs=inputs[t], state=before[t])
                self._critic_state = np.where(ended[t, :, None], np.float32(0), after[t])
        else:
            values = value(inputs=as_rows(inputs), state=as_rows(before))[0].reshape(ended.shape)
        # A step leads to the next one's state, unless the episode or the rollout ends with it.
        next_values = np.roll(values, -1, axis=0)
        cut = rollout.truncated.copy()
        cut[-1] = True
        next_values[cut] = value(inputs=rollout.next_inputs[cut], state=after[cut])[0]
        return values.astype(float), next_values.astype(float), before

    def _as_samples(
        self, rows: dict[str, np.ndarray], states: np.ndarray, ended: np.ndarray
    ) -> dict[str, np.ndarray]:
        """What gets shuffled: steps for an MLP, and padded sequences for an LSTM."""
        if not self.policy.lstm_width:
            return rows
        index, seq_lens = returns.sequences(ended, self.config.max_seq_len)
        return {
            **nest.take(rows, index),
            "state": as_rows(states)[index[:, 0]],
            "seq_lens": seq_lens,
        }

    def _set_std(self, std: float) -> None:
        factors = self.config.std_factors or np.ones(self.policy.codec.continuous_size)
        self.scope.set_weights({"actor/log_std": np.log(std * np.asarray(factors))})

    def _get_state(self) -> dict[str, Any]:
        return {
            "state": self._state,
            "critic_state": self._critic_state,
            "rate_factor": self._rate_factor,
            "tutor": None if self.tutor is None else self.tutor.get_state(),
        }

    def _set_state(self, state: Mapping[str, Any]) -> None:
        self._state[...], self._critic_state[...] = state["state"], state["critic_state"]
        self._rate_factor = state["rate_factor"]
        if state.get("tutor") is None:
            return
        if self.tutor is None:
            warn("This run was still with its tutor. Pass tutor=..., or else PPO takes over now.")
        else:
            self.tutor.set_state(state["tutor"])

    def _forget_episodes(self, ended: np.ndarray) -> None:
        self._state[ended], self._critic_state[ended] = 0, 0


def _run_epochs(
    update: Function,
    data: Mapping[str, np.ndarray],
    epochs: Sequence[Sequence[np.ndarray]],
    settings: Mapping[str, float],
) -> dict[str, float]:
    """Take a step on every minibatch, and return the last epoch's mean metrics."""
    fixed = {name: np.array(value, np.float32) for name, value in settings.items()}
    for epoch in epochs:
        metrics = [
            update(**{name: values.take(picks, 0) for name, values in data.items()}, **fixed)[0]
            for picks in epoch
        ]
    return {
        name: float(np.mean([row[name] for row in metrics], dtype=float)) for name in metrics[0]
    }
