"""An agent: a learner that can be saved, loaded, and started from a policy."""

from __future__ import annotations

import abc
from typing import Any, Mapping, TypeVar

import numpy as np

from tfharness import __version__, checkpoint
from tfharness.agents.arguments import env_kwargs_for, saved_values, write_checkpoint
from tfharness.agents.learner import Learner
from tfharness.agents.saved import agent_section, saved_env
from tfharness.agents.starting import StartingPoint, starting_point
from tfharness.config import Config
from tfharness.errors import CheckpointError, ConfigError, warn
from tfharness.policies.neural import NeuralPolicy, check_network, restore_weights
from tfharness.policies.trainable import cell_for, check_encoder
from tfharness.rollout.envs.batching import Env
from tfharness.rollout.envs.making import name_of
from tfharness.spaces import Space
from tfharness.system import seeding
from tfharness.system.files import PathLike, check_output, starts_with

_Agent = TypeVar("_Agent", bound="Agent")


class Agent(Learner):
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
        env_kwargs: The arguments that they were made with.
        eval_env_kwargs: Those for the environment that a run is scored on, which are as private.
    """

    @abc.abstractmethod
    def _get_state(self) -> dict[str, Any]:
        """Returns the algorithm's own part of a checkpoint."""

    @abc.abstractmethod
    def _set_state(self, state: Mapping[str, Any]) -> None:
        """Takes back what `_get_state` gave."""

    @abc.abstractmethod
    def _set_users_state(self, state: Mapping[str, Any]) -> None:
        """Restores the user's own objects. An exception in them is no fault of the file's."""

    @classmethod
    @abc.abstractmethod
    def _settings_to_train_on(cls, start: StartingPoint) -> dict[str, Any]:
        """Returns the settings that protect an actor which starts out good."""

    def save(self, path: PathLike) -> None:
        """Writes all that is needed to go on exactly as if training had never stopped.

        The values of `env_kwargs` go to a hidden file beside it, which only you can read.

        Raises:
            NonFiniteError: A weight is NaN or infinite. An existing file is left as it is.
            FileError: The file can't be written, or is there already and is no checkpoint.
        """
        self._write(path, self._content())

    @classmethod
    def load(cls: type[_Agent], path: PathLike, env: Env | None = None, **options: Any) -> _Agent:
        """Loads an agent, to train on or to act. No environment is stepped until it trains.

        Args:
            path: A checkpoint, or a run folder for its latest one.
            env: The environment. It may be left out if it was given as an id.
            **options: Arguments of the constructor, such as `workers` or `network`. Unless `env` is
                another environment, `env_kwargs` are merged with the saved ones.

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
            is_td3_as_ddpg = (saved["algorithm"], cls.algorithm) == ("td3", "ddpg")
            if content["policy"]["kind"] != cls.policy_type.kind or is_td3_as_ddpg:
                found = saved["algorithm"].upper()
                raise CheckpointError(f"{path} holds a {found} agent. Use {found}.load.")
            check_network(content["policy"], options.get("network"), path)
            check_encoder(content["policy"], options.get("encoder"), path)
            if content["policy"].get("cell"):
                options["cell"] = cell_for(content["policy"], options.get("cell"), path)
            asked = options.get("config")
            if asked is None:
                options["config"] = cls.config_type(**saved["config"])
            elif isinstance(asked, Config):
                options["config"] = _with_saved_inputs(asked, saved["config"])
            options.setdefault("seed", saved["seed"])
        env = saved_env(saved, path) if env is None else env
        options["env_kwargs"] = env_kwargs_for(content, path, env, options.get("env_kwargs"))
        agent = cls(env, **options)
        try:
            agent._load_content(content, path)
        except BaseException:
            agent.close()
            raise
        return agent

    @classmethod
    def from_policy(
        cls: type[_Agent],
        policy: NeuralPolicy | PathLike,
        env: Env,
        settings: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> _Agent:
        """Starts a new agent from a trained policy, in any environment with the same spaces.

        It takes the policy's settings, networks and normalizer. Its counters, optimizers and
        replay buffer start empty. If the policy has no critic, a new one learns alone at first.

        Args:
            policy: A policy, an imported one too, or a checkpoint or a run folder for its best.
            env: The environment to train in.
            settings: Settings to change, by name. The networks' sizes can't.
            **options: Arguments of the constructor but `config`, such as `seed` or `workers`.

        Raises:
            ConfigError: This algorithm can't train the policy, or the settings don't fit it.
            CheckpointError: The file is missing or damaged, or doesn't fit the environment.
        """
        if "config" in options:
            raise ConfigError("from_policy takes the policy's config. Change it with settings={}.")
        for name in ("network", "encoder"):
            options.setdefault(name, getattr(policy, name, None))
        start = starting_point(
            policy, cls.policy_type.kind, cls.algorithm, options["network"], options["encoder"]
        )
        if start.description.get("cell"):
            given = options.get("cell") or getattr(policy, "cell", None)
            options["cell"] = cell_for(start.description, given, start.name)
        settings = dict(settings or {})
        chosen = {**start.settings, **cls._settings_to_train_on(start), **settings}
        agent = cls(env, config=cls.config_type().replace(**chosen), **options)
        try:
            agent._require_same_spaces(start.description, start.name)
            weights = start.weights_for(agent.get_network_weights())
            if "initial_std" in settings:
                weights.pop("actor/log_std", None)
            agent._take_weights(weights)
        except BaseException:
            agent.close()
            raise
        return agent

    def _content(self) -> dict[str, Any]:
        weights = self.get_weights()
        self._require_finite(weights, "the weights")
        if self._interrupted:
            warn("The last iteration didn't finish, so resuming from this checkpoint isn't exact.")
        agent = {
            "algorithm": self.algorithm,
            "written_by": __version__,
            "env": self._source if isinstance(self._source, str) else None,
            "env_name": name_of(self._source),
            "env_kwarg_names": list(self.env_kwargs),
            "config": self.config.to_dict(),
            "seed": self.seed,
            "counters": {name: getattr(self, name) for name in ("steps", "iterations", "episodes")},
            "streams": {name: seeding.get_stream_state(rng) for name, rng in self._streams.items()},
            "optimizer_slots": self._optimizer_slots,
            **self._episode_log.get_state(),
            "envs": self._states_to_restore or self.envs.get_state(),
            **self._get_state(),
        }
        return {"policy": self.policy.describe(), "weights": weights, "agent": agent}

    def _write(self, path: PathLike, content: Mapping[str, Any]) -> None:
        check_output(path, "a checkpoint", lambda file: starts_with(file, checkpoint.MAGIC))
        arguments = {"env_kwargs": self.env_kwargs, "eval_env_kwargs": self.eval_env_kwargs}
        write_checkpoint(path, {**content, "arguments": arguments})

    def _load_content(self, content: Mapping[str, Any], path: PathLike) -> None:
        saved, policy = content["agent"], content["policy"]
        self._require_same_spaces(policy, path)
        restore_weights(self.scope, content["weights"], path)
        with checkpoint.parsing(path):
            self.metadata.update(policy["metadata"])
            self.policy.mask_source = policy["inputs"]["mask_source"] or self.policy.mask_source
            self.steps, self.iterations, self.episodes = saved["counters"].values()
            for name, rng in self._streams.items():
                seeding.set_stream_state(rng, saved["streams"][name])
            self._episode_log.set_state(saved)
            self._set_state(saved)
        self._set_users_state(saved)
        self._states_to_restore = saved["envs"]
        self.eval_env_kwargs = saved_values(content, path, "eval_env_kwargs")

    def _require_same_spaces(self, description: Mapping[str, Any], path: PathLike) -> None:
        for name in ("observation_space", "action_space"):
            theirs, ours = Space.from_state(description[name]), getattr(self.policy, name)
            if not ours.matches(theirs, bounds=name == "action_space"):
                raise CheckpointError(
                    f"{path} was trained with the {name} {theirs}, but this environment has {ours}."
                )

    def _take_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        self.set_weights(weights)


def _with_saved_inputs(asked: Any, saved: Mapping[str, Any]) -> Any:
    """The weights mean something only for inputs that are treated as they were in training."""
    kept = {name: False for name in ("use_cnn", "use_action_mask") if not saved[name]}
    if asked.hidden_sizes is None:
        kept["hidden_sizes"] = saved["hidden_sizes"]
    return asked.replace(**kept, obs_min_std=asked.obs_min_std or saved["obs_min_std"])
