"""What every agent does: learn, act, evaluate, save and load."""

from __future__ import annotations

import abc
import collections
import contextlib
import functools
import signal
import time
from typing import Any, Callable, ClassVar, Iterator, Mapping, Sequence, TypeVar, Union

import numpy as np

from tfharness import __version__, checkpoint
from tfharness.errors import CheckpointError, ConfigError, NonFiniteError, check_integer, warn
from tfharness.graph.scope import GraphScope
from tfharness.policies.neural import NeuralPolicy, check_network, restore_weights
from tfharness.policies.tower import Network
from tfharness.rollout.batch import Evaluation
from tfharness.rollout.envs.checked import EnvSource
from tfharness.rollout.evaluation import evaluate
from tfharness.rollout.vector import Batched, make_vector_env
from tfharness.spaces import Space
from tfharness.system import seeding, signals
from tfharness.system.files import PathLike
from tfharness.system.progress import progress_bar

#: Called as `callback(agent, metrics)` after each iteration. Returning False stops `learn`.
Callback = Callable[[Any, Mapping[str, float]], Any]
Env = Union[EnvSource, Batched]
_Agent = TypeVar("_Agent", bound="Agent")
_RECENT_EPISODES = 100


class Agent(abc.ABC):
    """Owns a scope, a policy and environments. `steps` counts those taken since it was new."""

    algorithm: ClassVar[str]
    config_type: ClassVar[Any]
    policy_type: ClassVar[Any]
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
        self.seed, self.workers = check_integer("seed", seed), check_integer("workers", workers)
        self.steps = self.iterations = self.episodes = 0
        self._source, self._interrupted = env, False
        self._streams = {name: seeding.stream(seed, name) for name in ("acting", "learning")}
        count = getattr(self.config, "num_envs", 1)
        self._running = np.zeros((count, 2))  # each episode's return and length so far
        self._recent: collections.deque[Any] = collections.deque(maxlen=_RECENT_EPISODES)
        self.scope = GraphScope(seed)
        self._make_envs = functools.partial(make_vector_env, env, count, workers, ray)
        self.envs = self._make_envs()
        try:
            spaces = self.envs.single_observation_space, self.envs.single_action_space
            self.policy = self.policy_type(self.scope, *spaces, self.config, network)
            with self.scope.build():
                self._build()
            self.scope.initialize()
            self._actor = self.policy.actor()
            self._obs, _ = self.envs.reset(seed=_seeds(seed, "env", count))
            self._begin()
        except BaseException:
            self.close()
            raise

    @abc.abstractmethod
    def _build(self) -> None:
        """Add what training needs to the scope, which holds the policy."""

    @abc.abstractmethod
    def _begin(self) -> None:
        """Set up a new run, now that the scope is initialized."""

    @abc.abstractmethod
    def _iterate(self, limit: int | None) -> dict[str, float]:
        """Collect and update once, stopping at `limit` steps if the algorithm can."""

    @abc.abstractmethod
    def _get_state(self) -> dict[str, Any]: ...

    @abc.abstractmethod
    def _set_state(self, state: Mapping[str, Any]) -> None: ...

    @abc.abstractmethod
    def _forget_episodes(self, ended: np.ndarray) -> None:
        """Clear what is carried through an episode, for the environments in this mask."""

    @property
    def metadata(self) -> dict[str, Any]:
        """Yours to fill. It is saved with the agent, and `load_policy` gives it back too."""
        return self.policy.metadata

    def train(self, limit: int | None = None) -> dict[str, float]:
        """One iteration, and its metrics. TD3 and DDPG take no more than `limit` steps."""
        self.scope.require_ready("train")
        started, before = time.perf_counter(), self.steps
        self._interrupted = True
        losses = self._iterate(limit if limit is None else check_integer("limit", limit, 1))
        self._require_finite(losses, "training's metrics")
        self._interrupted = False
        self.iterations += 1
        metrics = {"steps": self.steps, "iteration": self.iterations, "episodes": self.episodes}
        recent = np.mean(self._recent, axis=0).tolist() if self._recent else []
        return {
            **metrics,
            **dict(zip(("episode_return", "episode_length"), recent)),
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
        """Train for this many more steps, which PPO rounds up to whole iterations.

        Ctrl-C takes effect when the iteration ends, so the agent can still be saved.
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
        """Play without noise in environments of its own, so that training isn't affected."""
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
        self, obs: Any, *, episode_start: bool = False, reward: float | None = None
    ) -> Any:
        """The action with no noise. Memory is carried between calls until `episode_start`.

        `reward` is the previous action's, for a policy with `use_prev_reward`.
        """
        if episode_start:
            self._actor.reset()
        return self._actor(obs, reward)

    def get_weights(self) -> dict[str, np.ndarray]:
        """Every variable: networks, normalizers and optimizer slots."""
        return self.scope.get_weights()

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        self.scope.set_weights(weights)

    def save(self, path: PathLike) -> None:
        """Write all that is needed to go on exactly as if training had never stopped."""
        checkpoint.write(path, self._content())

    @classmethod
    def load(cls: type[_Agent], path: PathLike, env: Env | None = None, **options: Any) -> _Agent:
        """From a checkpoint or a run folder. `options` are the constructor's, such as `workers`.

        `env` may be left out if it was given as an id.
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
        """`load`, from the `content` of the checkpoint at `path`."""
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
            agent._adopt(content, path)
        except BaseException:
            agent.close()
            raise
        return agent

    def close(self) -> None:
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
            "running": self._running,
            "recent": np.reshape(self._recent, (-1, 2)),
            "envs": self.envs.get_state(),
            **self._get_state(),
        }
        return {"policy": self.policy.describe(), "weights": weights, "agent": agent}

    def _adopt(self, content: Mapping[str, Any], path: PathLike) -> None:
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
            self._running[...] = saved["running"]
            self._recent.extend(saved["recent"])
            self._set_state(saved)
        self._restore_envs(saved["envs"])

    def _restore_envs(self, states: Sequence[Any]) -> None:
        self._obs, info = self.envs.set_state(states)
        if info["restarted"].any():
            self._running[info["restarted"]] = 0
            self._forget_episodes(info["restarted"])
            warn(
                "The environment can't be restored to where it was, so new episodes start. For "
                "an exact resume, make it follow its seed, or give it get_state and set_state."
            )

    def _count_step(self, reward: np.ndarray, ended: np.ndarray) -> bool:
        """Book one step of every environment, and say whether any episode ended."""
        self.steps += len(reward)
        self._running[:, 0] += reward
        self._running[:, 1] += 1
        finished = int(np.count_nonzero(ended))
        if finished:
            self.episodes += finished
            self._recent.extend(self._running[ended])
            self._running[ended] = 0
        return finished > 0

    def _require_finite(self, values: Mapping[str, Any], where: str) -> None:
        for name, value in values.items():
            if not np.isfinite(value).all():
                raise NonFiniteError(
                    f"NaN or infinity in {where} ({name}) by step {self.steps:,}. Check the "
                    "environment, or lower the learning rate. No checkpoint was overwritten."
                )


def agent_section(content: Mapping[str, Any], path: PathLike) -> Mapping[str, Any]:
    if "agent" not in content:
        raise CheckpointError(
            f"{path} holds no agent to train. If it is a policy, use load_policy."
        )
    return content["agent"]


def saved_env(saved: Mapping[str, Any], path: PathLike) -> str:
    # An id with a colon imports a module, and opening a file must never run code.
    if saved["env"] is None or ":" in saved["env"]:
        raise ConfigError(
            f"{path} was trained on an environment of your own. Pass it as env, or with --env."
        )
    return saved["env"]


def _seeds(seed: int, name: str, count: int) -> list[int]:
    return [seeding.derive_seed(seed, name, index) for index in range(count)]
