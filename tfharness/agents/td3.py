"""TD3 (Fujimoto et al. 2018), and DDPG (Lillicrap et al. 2016) as a preset of it."""

from __future__ import annotations

import collections
import copy
from typing import Any, ClassVar, Mapping, Sequence, TypeVar

import numpy as np

from tfharness import checkpoint
from tfharness.agents.base import Agent
from tfharness.agents.saved import agent_section
from tfharness.agents.starting import StartingPoint
from tfharness.agents.td3_graph import TD3Graph
from tfharness.config import DDPGConfig, TD3Config
from tfharness.errors import ConfigError
from tfharness.graph.optimizers import Adam
from tfharness.policies.deterministic import DeterministicPolicy
from tfharness.policies.encoders import Encoder
from tfharness.policies.network import HeadedNetwork, Network
from tfharness.policies.observations import image_feeds
from tfharness.rollout import exploration as explore
from tfharness.rollout.envs.batching import Env
from tfharness.rollout.envs.making import EnvKwargs
from tfharness.rollout.envs.results import StepResult
from tfharness.rollout.replay import NEXT_MASK, ReplayBuffer
from tfharness.schedules import value_at
from tfharness.spaces import Value
from tfharness.system import nest
from tfharness.system.files import PathLike

#: The normalizer is updated at least once in this many steps, and more often at first.
_NORMALIZER_INTERVAL = 100
#: After this many steps a scale changes only if it must, since that shifts every Q-value.
_NORMALIZER_STEPS = 1000
#: Then it is fitted to this many transitions, from all over the replay buffer.
_REFIT_ROWS = 2000
_TD3 = TypeVar("_TD3", bound="TD3")


class TD3(Agent):
    """Twin delayed DDPG, for bounded Box actions, choices, and mixtures of them.

    Args:
        env: An id, "module:function", a class or function that makes an environment, a
            `Batched`, or one of gymnasium's vector environments.
        config: The settings. By default, `TD3Config()`.
        exploration: An `Exploration`, or a list that is applied in order. By default it is
            Gaussian noise on boxes and epsilon-greedy on choices.
        seed: Decides the first weights, the episodes and all noise.
        workers: How many processes step the environments, or 0 for none. The result is the
            same for any number.
        ray: The address of a Ray cluster, to run the workers there.
        network: `network(scope, name, input_size)` returns a function from `[rows, input_size]`
            to `[rows, n]`, which replaces the hidden layers of the actor and of each critic.
        encoder: `encoder(scope, name, space)` returns a function from `(obs, training)` to
            `[rows, n]`, which runs before those layers. `obs` has the dicts and tuples of `space`.
        env_kwargs: Arguments for making each environment.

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
        encoder: Encoder | None = None,
        env_kwargs: EnvKwargs | None = None,
    ) -> None:
        if not isinstance(config, (TD3Config, type(None))):
            raise ConfigError(
                f"{type(self).__name__} takes a {self.config_type.__name__}, not a "
                f"{type(config).__name__}."
            )
        self.exploration: Any = exploration
        super().__init__(env, config, seed, workers, ray, network, encoder, env_kwargs)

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
        self._write(path, content)

    @classmethod
    def restore(
        cls: type[_TD3], content: Mapping[str, Any], path: PathLike, env: Env | None, **options: Any
    ) -> _TD3:
        """Does what `load` does, from the `content` of the checkpoint at `path`."""
        saved = agent_section(content, path)
        if cls is TD3 and saved.get("algorithm") == DDPG.algorithm:
            return DDPG.restore(content, path, env, **options)  # type: ignore[return-value]
        if options.get("exploration") is None and "exploration" in saved:
            with checkpoint.parsing(path):
                parts = explore.rebuild(saved["exploration"])
            options["exploration"] = parts[0] if len(parts) == 1 else parts
        return super().restore(content, path, env, **options)

    def value(self, obs: Value, *, mask: Value = None) -> float | np.ndarray:
        """Returns the lowest of the critics' values of the policy's own action.

        Args:
            obs: An observation, or a batch of them.
            mask: The legal choices, if they aren't part of the observation.

        Returns:
            A number, or `[rows]` for a batch.

        Raises:
            SpaceError: The observation or the mask doesn't fit its space.
        """
        values = self.policy.q_values(obs, self.policy.act(obs, mask=mask).action).min(axis=0)
        is_batch = self.policy.observation_space.batch_shape(obs, "observation")
        return values if is_batch else float(values[0])

    def _start_episode(self) -> None:
        super()._start_episode()
        self._sampling_chain: explore.Chain | None = None

    def _explore(self, obs: Value, reward: float | None, mask: Value) -> Value:
        if self._sampling_chain is None:
            # A copy, since noise that drifts is part of the training's state.
            self._sampling_chain = copy.deepcopy(self._chain, {id(self): self})
            self._sampling_chain.reset()
        action = self._actor(obs, reward, mask=mask)
        legal = self.policy.check_rows(obs, mask=mask).mask[0]
        obs = self.policy.observation_space.conform(obs, "observation")
        return self._with_noise(self._sampling_chain, obs, action, legal, self._sampling_rng)

    def _build(self) -> list[Adam]:
        policy = self.policy
        if self.envs.num_envs != 1:
            raise ConfigError(
                f"{type(self).__name__} steps one environment, and got a vector of "
                f"{self.envs.num_envs}. Pass an id, or a function that makes one."
            )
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
        self._normalized_steps = 0  # the steps that the normalizer has seen
        return self.graph.optimizers

    def _trained_networks(self) -> list[HeadedNetwork]:
        return [self.policy.networks.actor, *self.policy.networks.critics]

    def _begin(self) -> None:
        self.graph.copy_to_targets()

    @classmethod
    def _settings_to_train_on(cls, start: StartingPoint) -> dict[str, Any]:
        critics = start.settings.get("critics", cls.config_type.critics)
        has_critics = f"critic_{critics - 1}/head/kernel" in start.weights
        settings = {"random_warmup": False, "critic_warmup_updates": 0 if has_critics else 1000}
        if start.settings["obs_min_std"] is not None:
            settings["normalize_obs"] = False  # fitting it afresh would change the policy
        return settings

    def _take_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        super()._take_weights(weights)
        self.graph.copy_to_targets()

    def _iterate(self, limit: int | None) -> dict[str, float]:
        config = self.config
        losses = collections.defaultdict(list)
        enough = max(min(config.warmup_steps, config.replay_capacity), 1)
        for _ in range(min(config.steps_per_iteration, limit or config.steps_per_iteration)):
            self._take_step()
            if self.steps < config.warmup_steps:
                continue
            if config.normalize_obs:
                self._update_normalizer()
            if len(self.replay) >= enough:
                for _ in range(config.updates_per_step):
                    for name, value in self._update().items():
                        losses[name].append(value)
        return {name: float(np.mean(values)) for name, values in losses.items()}

    def _take_step(self) -> None:
        policy, config = self.policy, self.config
        rng = self._streams["acting"]
        obs = nest.take(self._observed.obs, 0)
        mask = policy.training_mask(self._observed, range(1), self.steps)
        if self.steps < config.warmup_steps and config.random_warmup:
            action = policy.masks.make_legal(policy.action_space.sample(rng), mask[0], rng)
        else:
            columns, images = policy.layout.encode(self._observed.obs)
            if self._lacks_scales():
                columns = np.zeros_like(columns)  # or their units would matter
            step = policy.act_on_rows(columns, np.zeros((1, 0)), None, images, mask)
            action = nest.take(step.action, 0)
        action = self._with_noise(self._chain, obs, action, mask[0], rng)

        # A copy, since the environment may change its argument in place.
        result = StepResult.of(self.envs.step(nest.stack([action])))
        self._observed = result.observed
        next_obs = nest.take(result.final.obs, 0)
        self._require_finite({"observation": next_obs, "reward": result.reward}, "the environment")
        if not result.idle[0]:
            next_mask = result.final.mask if policy.takes_mask else None
            self.replay.add(
                obs,
                action,
                result.reward[0],
                next_obs,
                result.terminated[0],
                result.truncated[0],
                next_mask=None if next_mask is None else next_mask[0],
            )
        self._count_step(result)
        if result.ended[0]:
            self._chain.reset()

    def _with_noise(
        self,
        chain: explore.Chain,
        obs: Value,
        action: Value,
        mask: np.ndarray,
        rng: np.random.RandomState,
    ) -> Value:
        """What the exploration makes of one action, inside its bounds and legal."""
        policy = self.policy
        own_obs = nest.map_leaves(np.copy, obs)
        own_mask = policy.masks.in_own_order(mask) if policy.takes_mask else None
        context = explore.ExplorationContext(own_obs, action, self.steps, rng, policy, own_mask)
        action = policy.action_space.clip(chain(context), "The exploration's action")
        self._require_finite({"action": action}, "the exploration's action")
        return policy.masks.make_legal(action, mask, rng)

    def _lacks_scales(self) -> bool:
        normalizer = self.policy.normalizer
        is_first = self._normalized_steps == 0 and self.config.normalize_obs
        return is_first and normalizer.unit_free and not normalizer.count

    def _update_normalizer(self) -> None:
        normalizer = self.policy.normalizer
        unseen = self.steps - self._normalized_steps
        if unseen < min(self._normalized_steps, _NORMALIZER_INTERVAL) or not len(self.replay):
            return
        self._normalized_steps = self.steps
        latest = self._columns(slice(-unseen, None))
        if normalizer.count < _NORMALIZER_STEPS:
            normalizer.update(latest)
            return
        outgrown = normalizer.newly_varying(latest) | normalizer.straying(latest)
        if outgrown.any():
            spread = self._columns(slice(None, None, len(self.replay) // _REFIT_ROWS + 1))
            normalizer.refit(np.concatenate([spread, latest]), outgrown)

    def _columns(self, rows: slice) -> np.ndarray:
        return self.policy.layout.encode(self.replay[rows].obs).columns.astype(float)

    def _update(self) -> dict[str, float]:
        config, policy = self.config, self.policy
        rng = self._streams["learning"]
        batch = self.replay.sample(config.batch_size, rng)
        obs, images = policy.layout.encode(batch.obs)
        next_obs, next_images = policy.layout.encode(batch.next_obs)
        seen = {"obs": obs, **image_feeds(images)}
        seen_next = {"next_obs": next_obs, **image_feeds(next_images, "next_")}
        if policy.takes_mask:
            mask = policy.masks.combine(batch.next_obs, batch.extras.get(NEXT_MASK), len(batch))
            seen_next["next_mask"] = mask.astype(np.float32)
        actions = policy.encode_actions(batch.action)
        losses, _ = self.graph.update_critics(
            **seen,
            **actions,
            **seen_next,
            reward=batch.reward,
            # A timeout isn't an end, so only termination cuts off the future.
            discount=np.where(batch.terminated, 0.0, config.gamma),
            noise=config.target_noise * rng.standard_normal(actions["continuous"].shape),
            learning_rate=value_at(config.critic_learning_rate, self.steps),
        )
        self.updates += 1
        if self.updates % config.policy_delay == 0:
            actor_waits = self.updates <= config.critic_warmup_updates
            rate = 0.0 if actor_waits else value_at(config.learning_rate, self.steps)
            losses.update(self.graph.update_actor_and_targets(**seen, learning_rate=rate)[0])
        return losses

    def _get_state(self) -> dict[str, Any]:
        return {
            "updates": self.updates,
            "normalized_steps": self._normalized_steps,
            "exploration": self._chain.get_state(),
            "replay": self.replay.get_state(),
        }

    def _set_state(self, state: Mapping[str, Any]) -> None:
        self.updates = state["updates"]
        self._normalized_steps = state["normalized_steps"]
        if state["replay"] is not None:
            self.replay.set_state(state["replay"])

    def _set_users_state(self, state: Mapping[str, Any]) -> None:
        self._chain.set_state(state["exploration"])

    def _forget_episodes(self, ended: np.ndarray) -> None:
        self._chain.reset()


class DDPG(TD3):
    """Deep deterministic policy gradient: `TD3` with one critic, no smoothing and no delay.

    It takes `env`, `config`, `exploration`, `seed`, `workers`, `ray`, `network`, `encoder` and
    `env_kwargs` as `TD3` does. By default its config is a `DDPGConfig`, and its noise is
    `OrnsteinUhlenbeckNoise`.
    """

    algorithm = "ddpg"
    config_type = DDPGConfig
    _default_noise = explore.OrnsteinUhlenbeckNoise
