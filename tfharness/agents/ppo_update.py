"""What PPO learns from one rollout: values, advantages, and epochs of minibatches."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Mapping, Sequence

import numpy as np

from tfharness.agents.ppo_graph import ActorGraph, CriticGraph, ExtraLoss, joint_update
from tfharness.agents.samples import Samples
from tfharness.config import PPOConfig
from tfharness.graph.function import Function
from tfharness.policies.observations import image_feeds
from tfharness.policies.stochastic import StochasticPolicy
from tfharness.rollout import returns
from tfharness.rollout.record import Rollout, as_rows
from tfharness.schedules import value_at
from tfharness.system import nest

#: The samples of each minibatch.
Epoch = Sequence[np.ndarray]
#: An update stops early once an epoch's KL is this many times its target.
_KL_OVERSHOOT = 3.0


class PPOUpdate:
    """Holds PPO's graphs, and runs them over rollouts.

    Attributes:
        actor: The actor's loss and optimizer.
        critic: The critic, with its loss and optimizer.
        critic_state: The critic's memory in each environment, after the last rollout.
        rate_factor: What steering by KL has made of the actor's learning rate.
    """

    def __init__(
        self, policy: StochasticPolicy, config: PPOConfig, extra_loss: ExtraLoss | None
    ) -> None:
        self._policy = policy
        self._config = config
        self.actor = ActorGraph(policy, config, extra_loss)
        self.critic = CriticGraph(policy, config)
        self._joint = None
        if policy.encoder_network:
            self._joint = joint_update(policy, self.actor, self.critic)
        self.critic_state = np.zeros((config.num_envs, policy.lstm_width), np.float32)
        self.rate_factor = 1.0

    def run(
        self,
        rollout: Rollout,
        step: int,
        rng: np.random.RandomState,
        *,
        train_actor: bool,
        normalizer_changed: bool,
        in_parallel: bool,
    ) -> dict[str, float]:
        """Trains the critic, and perhaps the actor, and returns the metrics.

        Args:
            rollout: The steps to learn from.
            step: How many steps the agent had taken when they began.
            rng: Shuffles the samples.
            train_actor: Whether the actor learns too.
            normalizer_changed: Whether the actor now sees the rollout otherwise than it did.
            in_parallel: Whether the critic may have a thread of its own, which changes no bit.
        """
        config = self._config
        samples = Samples(rollout, config.max_seq_len if self._policy.lstm_width else None)
        if not len(samples):
            return {}
        played = ~rollout.idle
        explained_variance = self._add_targets(samples, rollout)
        parts = int(np.clip(round(played.sum() / config.minibatch_size), 1, len(samples)))
        epochs = [
            np.array_split(rng.permutation(len(samples)), parts) for _ in range(config.epochs)
        ]
        critic_rate = {"critic_learning_rate": value_at(config.critic_learning_rate, step)}
        if not train_actor:
            metrics = _run_epochs(self.critic.update, samples, epochs, critic_rate)
        else:
            self._add_log_probs(samples, rollout, epochs[0], normalizer_changed)
            if self._joint:
                metrics = self._train_actor(self._joint, samples, epochs, step, critic_rate)
            else:
                with ThreadPoolExecutor(1) as side:
                    critic = side.submit(
                        _run_epochs, self.critic.update, samples, epochs, critic_rate
                    )
                    if not in_parallel:
                        critic.result()
                    metrics = self._train_actor(self.actor.update, samples, epochs, step, {})
                metrics.update(critic.result())
        return {**metrics, "explained_variance": explained_variance}

    def _add_targets(self, samples: Samples, rollout: Rollout) -> float:
        """Adds advantages and returns, and gives the share of their variance that was foreseen."""
        values, next_values, critic_states = self._values(rollout)
        advantage = returns.advantages(
            rollout.reward,
            values,
            next_values,
            rollout.terminated,
            rollout.truncated,
            gamma=self._config.gamma,
            gae_lambda=self._config.gae_lambda,
        )
        targets = values + advantage
        played = ~rollout.idle
        self.critic.normalizer.update(targets[played][:, None])
        standardized = (advantage - advantage[played].mean()) / (advantage[played].std() + 1e-8)
        samples.columns["advantage"] = as_rows(standardized).astype(np.float32)
        samples.columns["returns"] = as_rows(targets[..., None]).astype(np.float32)
        samples.states["state"] = as_rows(rollout.state[..., : self._policy.lstm_width])
        samples.states["critic_state"] = as_rows(critic_states)
        return 1 - advantage[played].var() / (targets[played].var() + 1e-12)

    def _add_log_probs(
        self, samples: Samples, rollout: Rollout, epoch: Epoch, normalizer_changed: bool
    ) -> None:
        drawn = {**samples.columns, "outputs": as_rows(rollout.outputs)}
        log_prob = self.actor.log_prob(**{name: drawn[name] for name in self.actor.log_prob.inputs})
        if normalizer_changed:
            steps, replayed = self._replay(samples, epoch)
            log_prob[steps] = replayed
        samples.columns["log_prob"] = log_prob

    def _train_actor(
        self,
        update: Function,
        samples: Samples,
        epochs: Sequence[Epoch],
        step: int,
        more_settings: Mapping[str, float],
    ) -> dict[str, float]:
        config = self._config
        rate = self.rate_factor * value_at(config.learning_rate, step)
        settings = {"learning_rate": rate, "clip_ratio": value_at(config.clip_ratio, step)}
        if config.entropy_coef:
            settings["entropy_coef"] = value_at(config.entropy_coef, step)
        target = np.inf if config.target_kl is None else value_at(config.target_kl, step)
        for epoch in epochs:
            metrics = _run_epochs(update, samples, [epoch], {**settings, **more_settings})
            if metrics["kl"] > _KL_OVERSHOOT * target:
                break
        # Each minibatch's KL was measured before its step, so it misses the last steps' part.
        steps, log_prob = self._replay(samples, epochs[0])
        log_ratio = np.minimum(log_prob - samples.columns["log_prob"][steps], 20).astype(float)
        kl = float(np.mean(np.expm1(log_ratio) - log_ratio))
        if config.target_kl is not None:
            # KL grows about as the square of the rate.
            correction = np.clip(np.sqrt(target / max(kl, 1e-12)), 0.5, 1.5)
            self.rate_factor = float(np.clip(self.rate_factor * correction, 1e-3, 30.0))
        return {**metrics, "kl": kl, "learning_rate": rate}

    def _replay(self, samples: Samples, epoch: Epoch) -> tuple[np.ndarray, np.ndarray]:
        """The rollout's rows, and each one's log density under the actor as it is now."""
        replay = self.actor.replay
        log_probs = [replay(**samples.feeds(picks, replay.inputs)) for picks in epoch]
        return np.concatenate([samples.steps(picks) for picks in epoch]), np.concatenate(log_probs)

    def _values(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The value before and after each step, and the critic's state before it."""
        ended = rollout.ended
        before, after = np.zeros((2, *ended.shape, self._policy.lstm_width), np.float32)
        if self._policy.lstm_width:
            values = np.empty(ended.shape)
            for t in range(len(ended)):
                before[t] = self.critic_state
                images = image_feeds(nest.take(rollout.images, t))
                values[t], after[t] = self.critic.value(
                    inputs=rollout.inputs[t], state=before[t], **images
                )
                self.critic_state = np.where(ended[t, :, None], np.float32(0), after[t])
        else:
            rows = nest.map_leaves(as_rows, (rollout.inputs, before, rollout.images))
            values = self._values_of_rows(*rows).reshape(ended.shape)
        # A step leads to the next one's state, unless the episode or the rollout ends with it.
        next_values = np.roll(values, -1, axis=0)
        cut = rollout.cut
        next_values[cut] = self._values_of_rows(
            rollout.next_inputs[cut], after[cut], rollout.final_images
        )
        return values.astype(float), next_values.astype(float), before

    def _values_of_rows(
        self, inputs: np.ndarray, state: np.ndarray, images: Sequence[np.ndarray]
    ) -> np.ndarray:
        """An encoder takes a minibatch at a time: a whole rollout's activations are huge."""
        size = self._config.minibatch_size if self._joint else len(inputs)
        feeds = {"inputs": inputs, "state": state, **image_feeds(images)}
        return np.concatenate(
            [
                self.critic.value(**nest.take(feeds, slice(start, start + size)))[0]
                for start in range(0, len(inputs), size)
            ]
        )


def _run_epochs(
    update: Function, samples: Samples, epochs: Sequence[Epoch], settings: Mapping[str, float]
) -> dict[str, float]:
    """Takes a step on every minibatch, and returns the last epoch's mean metrics."""
    fixed = {name: np.array(value, np.float32) for name, value in settings.items()}
    names = [name for name in update.inputs if name not in fixed]
    for epoch in epochs:
        metrics = [update(**samples.feeds(picks, names), **fixed)[0] for picks in epoch]
    return {
        name: float(np.mean([row[name] for row in metrics], dtype=float)) for name in metrics[0]
    }
