"""What every agent does: learn, act, evaluate, save and load."""

from __future__ import annotations

import abc
import contextlib
import functools
import signal
import time
from typing import Any, Callable, ClassVar, Iterator, Mapping, Sequence, TypeVar

import numpy as np

from tfharness import __version__, checkpoint
from tfharness.agents.saved import agent_section, saved_env
from tfharness.errors import CheckpointError, NonFiniteError, check_integer, warn
from tfharness.graph.compat import portable_name
from tfharness.graph.optimizers import Adam
from tfharness.graph.scope import GraphScope
from tfharness.policies.network import Network
from tfharness.policies.neural import NeuralPolicy, check_network, restore_weights
from tfharness.rollout.batch import Evaluation
from tfharness.rollout.envs.batching import Env, make_vector_env
from tfharness.rollout.episodes import EpisodeLog
from tfharness.rollout.evaluation import evaluate
from tfharness.spaces import Space, Value
from tfharness.system import seeding, signals
from tfharness.system.files import PathLike
from tfharness.system.progress import progress_bar

#: Called as `callback(agent, metrics)` after each iteration. Returning False stops `learn`.
Callback = Callable[[Any, Mapping[str, float]], object]
_Agent = TypeVar("_Agent", bound="Agent")


class Agent(abc.ABC):
    """Owns a scope, a policy and environments. Close it, or use it in a `with` block.

    Attributes:
        policy: The policy that is trained.
        config: The settings.
        seed: The seed that decides the whole run.
        steps: The environment steps taken since the agent was new.
        iterations: The iterations completed.
        episodes: The training episodes that have ended.
        scope: The `GraphScope` with every network and optimizer.
        envs: The training environments, as a `VectorEnv`.
    """

    algorithm: ClassVar[str]
    config_type: ClassVar[Any]
    policy_type: ClassVar[type[NeuralPolicy]]
    policy: NeuralPolicy

    def __init__(
        self,
        env: Env,
        config: Any,
        seed: int,
        workers: int,
        ray: str | None,
        network: Network | None,
    ) -> None:
        self.config = self.config_type() if config is None else config
        self.seed = check_integer("seed", seed)
        self.workers = check_integer("workers", workers)
        self.steps = self.iterations = self.episodes = 0
        self._source = env
        self._interrupted = False
        self._streams = {name: seeding.stream(seed, name) for name in ("acting", "learning")}
        count = getattr(self.config, "num_envs", 1)
        self._episode_log = EpisodeLog(count)
        self.scope = GraphScope(seed)
        self._make_envs = functools.partial(make_vector_env, env, count, workers, ray)
        self.envs = self._make_envs()
        try:
            spaces = self.envs.single_observation_space, self.envs.single_action_space
            self.policy = self.policy_type(self.scope, *spaces, self.config, network)
            with self.scope.build():
                optimizers = self._build()
            self._optimizer_slots = [
                portable_name(slot) for optimizer in optimizers for slot in optimizer.variables
            ]
            self.scope.initialize()
            self._actor = self.policy.actor()
            self._obs, _ = self.envs.reset(seed=_seeds(seed, "env", count))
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
    def _get_state(self) -> dict[str, Any]:
        """Returns the algorithm's own part of a checkpoint."""

    @abc.abstractmethod
    def _set_state(self, state: Mapping[str, Any]) -> None:
        """Takes back what `_get_state` gave."""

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
            limit: TD3 and DDPG take no more than this many steps. PPO takes a whole rollout.

        Returns:
            The counters `steps`, `iteration` and `episodes`, the algorithm's losses, and
            `steps_per_second`. Once an episode has ended, also the mean `episode_return` and
            `episode_length` of the last 100.

        Raises:
            NonFiniteError: An observation, a reward or a loss is NaN or infinite.
        """
        self.scope.require_ready("train")
        started, before = time.perf_counter(), self.steps
        self._interrupted = True
        losses = self._iterate(limit if limit is None else check_integer("limit", limit, 1))
        self._require_finite(losses, "training's metrics")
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
        self: _Agent,
        steps: int,
        callback: Callback | Sequence[Callback] = (),
        *,
        progress: bool | None = None,
    ) -> _Agent:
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

    def evaluate(self, episodes: int = 10, *, seed: int | None = None) -> Evaluation:
        """Plays whole episodes with no noise, in other environments than those that train.

        Args:
            episodes: How many to play.
            seed: Decides the episodes. By default it is the agent's, so each call plays the same.

        Returns:
            Each episode's return and length.
        """
        return evaluate(self.policy, self._source, episodes, self.seed if seed is None else seed)

    @contextlib.contextmanager
    def environments_closed(self) -> Iterator[None]:
        """Free the environments' memory for the block, then restore them as a resume would."""
        states = self.envs.get_state()
        self.envs.close()
        yield
        self.envs = self._make_envs()
        self._restore_envs(states)

    def compute_single_action(
        self, obs: Value, *, episode_start: bool = False, reward: float | None = None
    ) -> Value:
        """Returns the action with no noise. The policy's memory is carried between calls.

        Args:
            obs: One observation.
            episode_start: Whether to clear the memory first.
            reward: What the previous action earned, for a policy with `use_prev_reward`.

        Raises:
            SpaceError: The observation doesn't fit its space.
        """
        if episode_start:
            self._actor.reset()
        return self._actor(obs, reward)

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

    def save(self, path: PathLike) -> None:
        """Writes all that is needed to go on exactly as if training had never stopped.

        Raises:
            NonFiniteError: A weight is NaN or infinite. An existing file is left as it is.
            FileError: The file can't be written.
        """
        checkpoint.write(path, self._content())

    @classmethod
    def load(cls: type[_Agent], path: PathLike, env: Env | None = None, **options: Any) -> _Agent:
        """Loads an agent, to train on or to act.

        Args:
            path: A checkpoint, or a run folder for its latest one.
            env: The environment. It may be left out if it was given as an id.
            **options: Arguments of the constructor, such as `workers` or `network`.

        Raises:
            CheckpointError: The file is missing or damaged, holds another algorithm, or doesn't
                fit the environment.
            ConfigError: The environment is needed, and wasn't given.
        """
        path = checkpoint.locate(path)
        return cls.restore(checkpoint.read(path), path, env, **options)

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
        with checkpoint.parsing(path):
            if content["policy"]["kind"] != cls.policy_type.kind:
                found = saved["algorithm"].upper()
                raise CheckpointError(f"{path} holds a {found} agent. Use {found}.load.")
            check_network(content["policy"], options.get("network"), path)
            options = {
                "config": cls.config_type(**saved["config"]),
                "seed": saved["seed"],
                **options,
            }
        agent = cls(saved_env(saved, path) if env is None else env, **options)
        try:
            agent._load_content(content, path)
        except BaseException:
            agent.close()
            raise
        return agent

    def close(self) -> None:
        """Closes the environments, ends the workers and frees the scope."""
        self.envs.close()
        self.scope.close()

    def __enter__(self: _Agent) -> _Agent:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _content(self) -> dict[str, Any]:
        weights = self.get_weights()
        self._require_finite(weights, "the weights")
        if self._interrupted:
            warn("The last iteration didn't finish, so resuming from this checkpoint isn't exact.")
        agent = {
            "algorithm": self.algorithm,
            "written_by": __version__,
            "env": self._source if isinstance(self._source, str) else None,
            "config": self.config.to_dict(),
            "seed": self.seed,
            "counters": {name: getattr(self, name) for name in ("steps", "iterations", "episodes")},
            "streams": {name: seeding.get_stream_state(rng) for name, rng in self._streams.items()},
            "optimizer_slots": self._optimizer_slots,
            **self._episode_log.get_state(),
            "envs": self.envs.get_state(),
            **self._get_state(),
        }
        return {"policy": self.policy.describe(), "weights": weights, "agent": agent}

    def _load_content(self, content: Mapping[str, Any], path: PathLike) -> None:
        saved, policy = content["agent"], content["policy"]
        for name in ("observation_space", "action_space"):
            theirs, ours = Space.from_state(policy[name]), getattr(self.policy, name)
            if not ours.matches(theirs, bounds=name == "action_space"):
                raise CheckpointError(
                    f"{path} was trained with the {name} {theirs}, but this environment has {ours}."
                )
        restore_weights(self.scope, content["weights"], path)
        with checkpoint.parsing(path):
            self.metadata.update(policy["metadata"])
            self.steps, self.iterations, self.episodes = saved["counters"].values()
            for name, rng in self._streams.items():
                seeding.set_stream_state(rng, saved["streams"][name])
            self._episode_log.set_state(saved)
            self._set_state(saved)
        self._restore_envs(saved["envs"])

    def _restore_envs(self, states: Sequence[Any]) -> None:
        self._obs, info = self.envs.set_state(states)
        if info["restarted"].any():
            self._episode_log.forget(info["restarted"])
            self._forget_episodes(info["restarted"])
            warn(
                "The environment can't be restored to where it was, so new episodes start. For "
                "an exact resume, make it follow its seed, or give it get_state and set_state."
            )

    def _count_step(self, reward: np.ndarray, ended: np.ndarray) -> bool:
        """Counts one step of every environment, and returns whether any episode ended."""
        finished = self._episode_log.add_step(reward, ended)
        self.steps += len(reward)
        self.episodes += finished
        return finished > 0

    def _require_finite(self, values: Mapping[str, Any], where: str) -> None:
        for name, value in values.items():
            if not np.isfinite(value).all():
                raise NonFiniteError(
                    f"NaN or infinity in {where} ({name}) by step {self.steps:,}. Check the "
                    "environment, or lower the learning rate. No checkpoint was overwritten."
                )


def _seeds(seed: int, name: str, count: int) -> list[int]:
    return [seeding.derive_seed(seed, name, index) for index in range(count)]
