"""What every agent does while it runs: learn, act and evaluate."""

from __future__ import annotations

import abc
import contextlib
import functools
import signal
import time
from typing import Any, Callable, ClassVar, Iterator, Mapping, Sequence, TypeVar

import numpy as np

from tfharness.errors import NonFiniteError, check_integer, warn
from tfharness.graph.compat import portable_name
from tfharness.graph.optimizers import Adam
from tfharness.graph.scope import GraphScope
from tfharness.policies.encoders import Encoder
from tfharness.policies.network import CellFactory, HeadedNetwork, Network
from tfharness.policies.trainable import TrainablePolicy
from tfharness.rollout.batch import Evaluation
from tfharness.rollout.envs.batching import Env, make_vector_env, separate_source
from tfharness.rollout.envs.making import EnvKwargs, check_env_kwargs
from tfharness.rollout.envs.results import Observed, StepResult
from tfharness.rollout.envs.sharded import wrapper_statistics
from tfharness.rollout.envs.wrappers import STATISTICS_KEY
from tfharness.rollout.episodes import EpisodeLog
from tfharness.rollout.evaluation import evaluate
from tfharness.spaces import Value
from tfharness.system import nest, seeding, signals
from tfharness.system.progress import progress_bar

#: Called as `callback(agent, metrics)` after each iteration. Returning False stops `learn`.
Callback = Callable[[Any, Mapping[str, float]], object]
_Learner = TypeVar("_Learner", bound="Learner")


class Learner(abc.ABC):
    """The part of an `Agent` that trains, acts and evaluates. `Agent` lists its attributes."""

    algorithm: ClassVar[str]
    config_type: ClassVar[Any]
    policy_type: ClassVar[type[TrainablePolicy]]
    policy: TrainablePolicy

    def __init__(
        self,
        env: Env,
        config: Any,
        seed: int,
        workers: int,
        ray: str | None,
        network: Network | None,
        encoder: Encoder | None = None,
        env_kwargs: EnvKwargs | None = None,
        cell: CellFactory | None = None,
    ) -> None:
        self.config = self.config_type() if config is None else config
        self.seed = check_integer("seed", seed)
        self.workers = check_integer("workers", workers)
        self.steps = self.iterations = self.episodes = 0
        self._source = env
        self._interrupted = False
        self._streams = {name: seeding.stream(seed, name) for name in ("acting", "learning")}
        self._sampling_rng = seeding.stream(seed, "sampling")  # apart from training's streams
        # Restoring an environment may mean stepping it, so that waits until training goes on.
        self._states_to_restore: Sequence[Any] | None = None
        self._envs_closed = False
        self.eval_env_kwargs: dict[str, Any] = {}
        self.env_kwargs = check_env_kwargs(env_kwargs)
        self.scope = GraphScope(seed)
        count = getattr(self.config, "num_envs", 1)
        self._make_envs = functools.partial(
            make_vector_env, env, count, workers, ray, self.env_kwargs
        )
        self.envs = self._make_envs()
        try:
            if self.envs.num_envs != count and hasattr(self.config, "num_envs"):
                count = self.envs.num_envs
                self.config = self.config.replace(num_envs=count)
            self._episode_log = EpisodeLog(count)
            self.policy = self.policy_type(
                self.scope,
                self.envs.single_observation_space,
                self.envs.single_action_space,
                self.config,
                network,
                encoder=encoder,
                cell=cell,
                use_cnn=self.config.use_cnn,
                use_action_mask=self.config.use_action_mask,
            )
            self.config = self.config.replace(hidden_sizes=self.policy.config.hidden_sizes)
            with self.scope.build():
                optimizers = self._build()
            self._optimizer_slots = [
                portable_name(slot) for optimizer in optimizers for slot in optimizer.variables
            ]
            self.scope.initialize()
            self._actor = self.policy.actor()
            self._start_episode()
            self._observed = Observed.of(*self.envs.reset(seed=_seeds(seed, "env", count)))
            self.policy.note_mask_source(self._observed, count)
            self._has_wrapper_statistics = bool(wrapper_statistics(self.envs))
            self._begin()
        except BaseException:
            self.close()
            raise

    @abc.abstractmethod
    def _build(self) -> list[Adam]:
        """Adds what training needs to the policy's scope, and returns every optimizer."""

    @abc.abstractmethod
    def _begin(self) -> None:
        """Set up a new run, now that the scope is initialized."""

    @abc.abstractmethod
    def _iterate(self, limit: int | None) -> dict[str, float]:
        """Collect and update once, stopping at `limit` steps if the algorithm can."""

    @abc.abstractmethod
    def _trained_networks(self) -> list[HeadedNetwork]:
        """Returns the actor's network and the critics'."""

    @abc.abstractmethod
    def _explore(self, obs: Value, reward: float | None, mask: Value) -> Value:
        """Returns `compute_single_action`'s action, with noise as in training."""

    @abc.abstractmethod
    def value(self, obs: Value) -> float | np.ndarray:
        """Returns the critic's estimate of the discounted return from `obs`."""

    @abc.abstractmethod
    def _forget_episodes(self, ended: np.ndarray) -> None:
        """Clear what is carried through an episode, for the environments in this mask."""

    @property
    def metadata(self) -> dict[str, Any]:
        """Yours to fill. It is saved with the agent, and `load_policy` gives it back too."""
        return self.policy.metadata

    def train(self, limit: int | None = None) -> dict[str, float]:
        """Runs one iteration: collects steps and learns from them.

        Args:
            limit: The most steps for an off-policy agent to take. PPO takes a whole rollout.

        Returns:
            The counters `steps`, `iteration` and `episodes`, the algorithm's losses, and
            `steps_per_second`. Once an episode has ended, also the mean `episode_return` and
            `episode_length` of the last 100, and `info/NAME` for each number in their last `info`.

        Raises:
            NonFiniteError: An observation, a reward or a loss is NaN or infinite.
            EnvError: An action mask allows nothing.
        """
        self.scope.require_ready("train")
        for network in (self.policy.encoder_network, *self._trained_networks()):
            if network is not None:
                network.layers.require_moving_statistics(network.variables)
        self._reopen_envs()
        if self._states_to_restore is not None:
            self._restore_envs(self._states_to_restore)
            self._states_to_restore = None
        started, before = time.perf_counter(), self.steps
        self._interrupted = True
        losses = self._iterate(limit if limit is None else check_integer("limit", limit, 1))
        self._require_finite(losses, "training's metrics")
        if self._has_wrapper_statistics:
            self.metadata[STATISTICS_KEY] = wrapper_statistics(self.envs)
        self._interrupted = False
        self.iterations += 1
        return {
            "steps": self.steps,
            "iteration": self.iterations,
            "episodes": self.episodes,
            **self._episode_log.metrics(),
            **{name: float(value) for name, value in losses.items()},
            "steps_per_second": (self.steps - before) / (time.perf_counter() - started),
        }

    def learn(
        self: _Learner,
        steps: int,
        callback: Callback | Sequence[Callback] = (),
        *,
        progress: bool | None = None,
    ) -> _Learner:
        """Trains for more steps.

        Ctrl-C takes effect when the iteration ends, so the agent can still be saved.

        Args:
            steps: How many more steps to take. PPO rounds it up to whole iterations.
            callback: A function or a list of them, called as `callback(agent, metrics)` after
                each iteration. Training stops if one returns False.
            progress: Whether to show a progress bar. By default a terminal gets one.

        Returns:
            The agent itself.
        """
        target = self.steps + check_integer("steps", steps)
        callbacks = [callback] if callable(callback) else list(callback or ())
        with signals.Deferral(signal.SIGINT) as stop, progress_bar(steps, show=progress) as bar:
            while self.steps < target and not stop.received:
                metrics = self.train(target - self.steps)
                if "episode_return" in metrics:
                    bar.set_postfix_str(f"return {metrics['episode_return']:.4g}", refresh=False)
                bar.update(min(steps, steps + self.steps - target) - bar.n)
                verdicts = [function(self, metrics) for function in callbacks]
                if any(verdict is False or verdict is np.False_ for verdict in verdicts):
                    break
        if stop.received:
            raise KeyboardInterrupt
        return self

    def evaluate(
        self,
        episodes: int = 10,
        *,
        seed: int | None = None,
        env: Env | None = None,
        env_kwargs: EnvKwargs | None = None,
        max_steps: int | None = None,
    ) -> Evaluation:
        """Plays whole episodes with no noise, in other environments than those that train.

        Args:
            episodes: How many to play, up to 1,000,000.
            seed: Decides the episodes. By default it is the agent's, so each call plays the same.
            env: Another environment, such as one with held-out data: anything that the
                constructor takes, or an environment itself.
            env_kwargs: Arguments for making it. Without `env`, they change the training's.
            max_steps: Cuts each episode short after this many steps.

        Returns:
            Each episode's return, length and last `info`.

        Raises:
            SpaceError: The environment's spaces aren't the policy's.
            EnvError: An episode lasts over 1,000,000 steps, or a mask allows nothing.
        """
        env_kwargs = check_env_kwargs(env_kwargs)
        if env is None:
            env = separate_source(self._source, self.envs)
            env_kwargs = {**self.env_kwargs, **env_kwargs}
        seed = self.seed if seed is None else seed
        return evaluate(
            self.policy, env, episodes, seed, env_kwargs=env_kwargs, max_steps=max_steps
        )

    @contextlib.contextmanager
    def environments_closed(self) -> Iterator[None]:
        """Frees the environments' memory for the block. Training restores them as a resume would.

        After an exception they stay closed until training goes on. `save` works throughout.
        """
        if not self._envs_closed:
            self._states_to_restore = self._states_to_restore or self.envs.get_state()
            self._envs_closed = True
            self.envs.close()
        yield
        self._reopen_envs()

    def compute_single_action(
        self,
        obs: Value,
        *,
        episode_start: bool = False,
        reward: float | None = None,
        mask: Value = None,
        explore: bool = False,
    ) -> Value:
        """Returns an action. The policy's memory is carried between calls.

        Args:
            obs: One observation.
            episode_start: Whether to clear the memory first.
            reward: What the previous action earned, for a policy with `use_prev_reward`.
            mask: The legal choices, if they aren't part of the observation.
            explore: Whether to sample the action as training does. Training isn't affected.

        Raises:
            SpaceError: The observation or the mask doesn't fit its space.
            EnvError: The mask allows nothing.
            FeedError: The policy was trained with a mask or a reward, and gets none.
        """
        if episode_start:
            self._start_episode()
        return self._explore(obs, reward, mask) if explore else self._actor(obs, reward, mask=mask)

    def get_weights(self) -> dict[str, np.ndarray]:
        """Returns copies of every variable by name: networks, normalizers and optimizer slots."""
        return self.scope.get_weights()

    def get_network_weights(self) -> dict[str, np.ndarray]:
        """Returns what `get_weights` does, without the optimizers' slots."""
        slots = set(self._optimizer_slots)
        return self.scope.get_weights(name for name in self.scope.variables if name not in slots)

    def set_weights(self, weights: Mapping[str, Value]) -> None:
        """Overwrites some or all variables.

        Raises:
            FeedError: A name or a shape is wrong. Then no variable changes.
        """
        self.scope.set_weights(weights)

    def close(self) -> None:
        """Closes the environments, ends the workers and frees the scope."""
        if not self._envs_closed:
            self.envs.close()
        self.scope.close()

    def __enter__(self: _Learner) -> _Learner:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _start_episode(self) -> None:
        """Clears what is carried between calls of `compute_single_action`."""
        self._actor.reset()

    def _reopen_envs(self) -> None:
        if self._envs_closed:
            self.envs = self._make_envs()
            self._envs_closed = False

    def _restore_envs(self, states: Sequence[Any]) -> None:
        obs, info = self.envs.set_state(states)
        self._observed = Observed.of(obs, info)
        if info["restarted"].any():
            self._episode_log.forget(info["restarted"])
            self._forget_episodes(info["restarted"])
            warn(
                "The environment can't be restored to where it was, so new episodes start. For "
                "an exact resume, make it follow its seed, or give it get_state and set_state."
            )

    def _count_step(self, result: StepResult) -> None:
        self.steps += len(result.reward)
        self.episodes += self._episode_log.add_step(result)

    def _require_finite(self, values: Mapping[str, Value], where: str) -> None:
        if all(map(nest.is_finite, values.values())):
            return
        for name, value in nest.named_leaves(dict(values), ""):
            if not nest.is_finite(value):
                raise NonFiniteError(
                    f"NaN or infinity in {where} ({name}) by step {self.steps:,}. Check the "
                    "environment, or lower the learning rate. No checkpoint was overwritten."
                )


def _seeds(seed: int, name: str, count: int) -> list[int]:
    return [seeding.derive_seed(seed, name, index) for index in range(count)]
