"""The actor's update: roll it out in the world model, and descend the gradient of its errors."""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple

import numpy as np

from deepmimic.sim.reward import WEIGHT_AND_SCALE
from deepmimic.training.config import RehearsalConfig
from deepmimic.training.rehearsal.optimizer import Soap, actor_variables
from deepmimic.training.rehearsal.reference_table import ReferenceTable, error_weights
from deepmimic.training.rehearsal.replay import Replay
from deepmimic.training.rehearsal.world_model import RECENT_STEPS, StateView, WorldModel
from tfharness.toolkit import StochasticPolicy, Tensor, few_rows, tf, with_gradient

_ACTION_NOISE = 0.05
#: The share of rollouts that begin where an episode did. Most falls follow a hard start.
_FROM_EPISODE_START = 0.15
#: A failure can be averted from this many steps before it. Later it is too late.
_BEFORE_FAILURE = range(10, 51)
#: At each step a rollout's gradient is clipped to this many times the mean of all rollouts'.
_GRADIENT_OUTLIER = 1.5
#: It is also clipped to this size. A state that the model never saw may multiply it at every step.
_MAX_GRADIENT = 0.01
#: Below about this exponent of a reward term, its cost turns from absolute to squared.
_SMALLEST_ERROR = 0.004
_TERM_WEIGHTS = np.array([weight for weight, _ in WEIGHT_AND_SCALE.values()], np.float32)


class _Imagined(NamedTuple):
    """Imagined rollouts. Each tensor is `[horizon, batch, ...]`.

    Attributes:
        actions: The actor's, without noise.
        errors: After each step, the exponent of each of the reward's terms.
        termination_logits: The log odds that the step terminates the episode.
    """

    actions: Tensor
    errors: Tensor
    termination_logits: Tensor


class ActorUpdate:
    """Trains a policy's actor through a world model. Make it while their scope is building.

    Attributes:
        optimizer: Its steps report the reward that the model expects.
    """

    def __init__(
        self,
        policy: StochasticPolicy,
        model: WorldModel,
        view: StateView,
        table: ReferenceTable,
        config: RehearsalConfig,
    ) -> None:
        self._policy, self._model, self._view = policy, model, view
        self._table, self._config = table, config
        feeds = self._placeholders()
        imagined = self._imagine(feeds)
        # What follows a likely fall counts for little: the model has never seen it.
        alive = tf.math.cumprod(tf.sigmoid(-imagined.termination_logits), axis=0, exclusive=True)
        weights = tf.stop_gradient(alive) * feeds["loss_weights"]
        reward = tf.reduce_sum(_reward(imagined.errors) * weights)
        mean_reward = reward / tf.maximum(tf.reduce_sum(weights), 1.0)
        trained = actor_variables(policy)
        loss = self._loss(imagined, weights)
        self.optimizer = Soap(policy.scope, "actor_optimizer", trained, loss, feeds, mean_reward)

    def batches(
        self, replay: Replay, count: int, rng: np.random.RandomState
    ) -> Iterator[Mapping[str, np.ndarray]]:
        """Feeds for the optimizer: real states to start from, and all that is known to follow."""
        table, config, view = self._table, self._config, self._view
        horizon, batch = config.rehearsal_horizon, config.rehearsal_batch
        offsets = table.interface.step_seconds * np.arange(horizon)
        sources = self._sources(replay)
        # Drawing noise would take as long as all the rest, so each batch deals from one pool.
        pool = horizon * batch, replay.action.shape[-1] + view.size
        noise = rng.standard_normal(pool).astype(np.float32)
        action_noise, obs_noise = np.split(noise, [replay.action.shape[-1]], axis=1)
        action_noise, obs_noise = (
            _ACTION_NOISE * action_noise,
            config.rehearsal_obs_noise * obs_noise,
        )
        for _ in range(count):
            dealt = rng.permutation(horizon * batch).reshape(horizon, batch)
            picks = [steps[rng.randint(len(steps), size=size)] for steps, size in sources if size]
            starts, envs = np.concatenate(picks).T
            before = replay.moments(starts, envs, offsets)
            times, known = replay.following(starts, envs, horizon)
            yield {
                "real_states": replay.obs[times, envs].take(view.columns, -1),
                "real_actions": replay.action[times[:-1], envs],
                "residual_scales": config.rehearsal_residual_scale * known[..., None],
                "memory": replay.state[starts, envs],
                "clip_obs": table.clip_obs(before),
                "clip_features": table.features(before),
                "goal_states": table.states(before.later(offsets[1])),
                "obs_noise": obs_noise[dealt],
                "action_noise": action_noise[dealt],
                "loss_weights": table.loss_weights(before, config.rehearsal_end_weight),
            }

    def _sources(self, replay: Replay) -> list[tuple[np.ndarray, int]]:
        """Each kind of real step, as times and environments, and how many rollouts start there."""
        batch = self._config.rehearsal_batch
        recent = np.argwhere(np.ones_like(replay.ended))[-RECENT_STEPS:]
        at_risk = recent[np.isin(replay.steps_to_failure()[tuple(recent.T)], _BEFORE_FAILURE)]
        episode_starts = np.argwhere(np.insert(replay.ended[:-1], 0, True, axis=0))
        from_start = round(_FROM_EPISODE_START * batch)
        focused = round(self._config.rehearsal_focus * (batch - from_start)) if len(at_risk) else 0
        rest = batch - from_start - focused
        return [(at_risk, focused), (recent, rest), (episode_starts, from_start)]

    def _placeholders(self) -> dict[str, Tensor]:
        view, batch = self._view, self._config.rehearsal_batch
        steps = [self._config.rehearsal_horizon, batch]
        action_size = self._table.interface.character.action_size
        shapes = {
            "real_states": [steps[0] + 1, batch, view.size],
            "real_actions": [*steps, action_size],
            "residual_scales": [*steps, 1],
            "memory": [batch, self._policy.state_size],
            "clip_obs": [*steps, len(view.clip_columns)],
            "clip_features": [*steps, self._table.feature_size],
            "goal_states": [*steps, view.size],  # after each step
            "obs_noise": [*steps, view.size],
            "action_noise": [*steps, action_size],
            "loss_weights": steps,
        }
        placeholder = self._policy.scope.placeholder
        return {name: placeholder(f"imagine/{name}", shape) for name, shape in shapes.items()}

    def _imagine(self, feeds: Mapping[str, Tensor]) -> _Imagined:
        policy, model, view = self._policy, self._model, self._view
        goals = view.normalize(feeds["goal_states"], view.columns)
        spread = tf.gather(view.std, view.columns)[:, None]
        to_errors = error_weights(self._table.interface)[view.columns] * tf.square(spread)
        real = view.normalize(feeds["real_states"], view.columns)
        contexts = model.contexts(feeds["clip_features"])
        # With these added, the real actions would give just the real steps, stumbles and all.
        residuals = (
            model.residuals(real, feeds["real_actions"], contexts) * feeds["residual_scales"]
        )
        clip_obs = view.normalize(feeds["clip_obs"], view.clip_columns)
        per_step = (clip_obs, feeds["obs_noise"], feeds["action_noise"], residuals, goals)

        state = real[0]
        memory, previous = tf.split(feeds["memory"], [policy.lstm_width, -1], axis=1)
        previous_columns = np.arange(self._table.interface.observation_size, policy.input_size)
        steps = []
        for context, *known in zip(contexts, *map(tf.unstack, per_step)):
            clip_part, obs_noise, action_noise, residual, goal = known
            inputs = view.merge(state + obs_noise, clip_part)
            if len(previous_columns):
                inputs.append(view.normalize(previous, previous_columns))
            with few_rows():
                action, memory = policy.actor_network.step(tf.concat(inputs, axis=1), memory)
            taken = action + action_noise
            state, termination_logit = model(state, taken, context)
            state = _clip_values_and_gradients(state + residual, view.limit)
            steps.append((action, state, termination_logit))
            carried = [previous[:, :0]]
            if policy.config.use_prev_action:
                carried.append(taken)
            if policy.config.use_prev_reward:
                carried.append(_reward(tf.matmul(tf.square(state - goal), to_errors))[:, None])
            previous = tf.concat(carried, axis=1)
        actions, states, logits = (tf.stack(list(part)) for part in zip(*steps))
        errors = tf.tensordot(tf.square(states - goals), to_errors, 1)
        return _Imagined(actions, errors, logits[..., 0])

    def _loss(self, imagined: _Imagined, weights: Tensor) -> Tensor:
        config, actions = self._config, imagined.actions
        # Nearly the absolute errors, which keep a slope at the small drift that begins a fall. The
        # logarithm keeps a rollout that has lost the clip from outweighing the others.
        sizes = tf.sqrt(tf.math.log1p(imagined.errors) + _SMALLEST_ERROR)
        cost = tf.reduce_sum(_TERM_WEIGHTS * sizes, axis=2)
        cost += config.rehearsal_action_cost * tf.reduce_sum(tf.square(actions), axis=2)
        cost += config.rehearsal_fall_cost * tf.nn.softplus(imagined.termination_logits)
        jerk = tf.reduce_sum(tf.square(actions[1:] - actions[:-1]), axis=2)
        jerk_cost = config.rehearsal_jerk_cost * tf.reduce_mean(jerk * weights[1:])
        return tf.reduce_mean(cost * weights) + jerk_cost


def _reward(errors: Tensor) -> Tensor:
    return tf.reduce_sum(_TERM_WEIGHTS * tf.exp(-errors), axis=-1)


def _clip_values_and_gradients(state: Tensor, limit: float) -> Tensor:
    """Unclipped, the gradient of one rollout that falls would drown all the others."""

    def clipped(gradient: Tensor) -> list[Tensor]:
        sizes = tf.sqrt(tf.reduce_sum(tf.square(gradient), axis=1, keepdims=True)) + 1e-12
        most = tf.minimum(_GRADIENT_OUTLIER * tf.reduce_mean(sizes), _MAX_GRADIENT)
        return [gradient * tf.minimum(1.0, most / sizes)]

    return with_gradient([tf.clip_by_value(state, -limit, limit)], [state], clipped)[0]
