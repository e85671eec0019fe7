"""From an RLlib policy to a chain of layers."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from tfharness.errors import EnvError, warn
from tfharness.importers import network
from tfharness.importers.network import Imported, Layer
from tfharness.importers.reading.arrays import from_text, numbers
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.reading.records import Data, attributes
from tfharness.importers.request import Request, spaces_of
from tfharness.importers.rllib.checkpoint import NORMALIZED_ACTIONS, SavedPolicy, read_policy
from tfharness.importers.rllib.weights import Actor, listed_actor, named_actor
from tfharness.importers.spaces import ForeignSpace, foreign_space
from tfharness.rollout.actions import ActionCodec
from tfharness.spaces import Space

_CUSTOM_SETTINGS = "custom_model", "custom_action_dist", "custom_preprocessor", "use_attention"
_ENV_ID = re.compile(r"[\w./-]{1,100}")  # with no colon, which would import a module
_ACTIVATION_ALIASES = {None: "linear", "silu": "swish"}
_STD_OFFSET = 1e-8
#: Before this version RLlib used TF 1's Keras layers, even on TF 2.
_TF2_LAYERS = 0, 8, 7


def import_checkpoint(content: Data, path: Path, request: Request) -> Imported:
    """Return one policy of the checkpoint whose main file, at `path`, has this content."""
    request.refuse_unused("a checkpoint of RLlib", "activation", "lstm_gates", "policy_id")
    saved = read_policy(content, path, request.policy_id)
    config = saved.config or {}
    model = config.get("model") or {}
    _refuse_custom_parts(config, model)
    env = config.get("env")
    env = env if isinstance(env, str) and _ENV_ID.fullmatch(env) else None
    observations, actions = _spaces(saved, env, request)
    _refuse_branches(config, model, observations.space)
    codec = ActionCodec(actions.space)
    if isinstance(saved.weights, np.ndarray):
        raise Unsupported("its weights are one flat vector, as before Ray 0.8.")
    if isinstance(saved.weights, dict):
        actor = named_actor(saved.weights, saved.policy_id)
    elif saved.config is None:
        raise Unsupported("its weights have no names, so it needs its trial's params.json.")
    else:
        actor = listed_actor(saved.weights, model, codec.continuous_size)

    activation = request.activation or _activation(actor, config, model)
    if saved.config is None:
        assumed = "" if request.activation else f"the activation {activation} and "
        warn(
            f"Found no params.json beside {path} or one folder up. Assumed {assumed}RLlib's "
            "default scaling of actions. Put the trial's params.json there to be sure."
        )
    layers = _filter(saved.filter)
    for group in actor.hidden:
        layers += [network.dense(group), network.activation(activation)]
    settings = _action_settings(actor, saved, actions)
    if actor.lstm is not None:
        width = layers[-2].options["units"] if actor.hidden else len(observations.input_columns())
        lstm = _lstm(actor, saved, width, request.lstm_gates)
        settings.update(_previous_inputs(lstm.options["extra_inputs"], model, codec))
        layers.append(lstm)
    head = actor.head
    if actor.log_std is not None and actor.lstm is None:
        head = network.with_fixed_spread(head, actor.log_std)
    layers.append(network.dense(head))
    if model.get("no_final_linear") and actor.lstm is None and not actor.is_deterministic:
        if actor.log_std is not None:
            raise Unsupported("no_final_linear together with free_log_std isn't supported.")
        layers.append(network.activation(activation))

    algorithm = re.match(r"[A-Z0-9]+?(?=TF|Policy)", saved.policy_class)
    default = "DDPG or TD3" if actor.is_deterministic else "actor-critic"
    facts = {
        "library": "RLlib",
        "algorithm": algorithm.group() if algorithm else default,
        "normalizer": "MeanStdFilter" if saved.filter else None,
        "env": env,
    }
    return network.assemble(layers, observations, actions, facts, **settings)


def _refuse_custom_parts(config: Mapping[str, Data], model: Mapping[str, Data]) -> None:
    if config.get("framework") == "torch" or config.get("use_pytorch"):
        raise Unsupported("it is a PyTorch policy, and only TensorFlow's are imported.")
    for name in ("_enable_new_api_stack", "_enable_rl_module_api", "enable_rl_module_and_learner"):
        if config.get(name):
            raise Unsupported(f"it is an RLModule ({name}), and only policies are imported.")
    for name in _CUSTOM_SETTINGS:
        if model.get(name):
            raise Unsupported(
                f"its model has {name}={model[name]!r:.60}, which a checkpoint doesn't describe. "
                "Save its graph with tf.train.Saver, and import that with --inputs and --outputs."
            )


def _refuse_branches(config: Mapping[str, Data], model: Mapping[str, Data], space: Space) -> None:
    """Refuse what RLlib gives a network for each part, whose names look like a target network's."""
    has_matrix = any(leaf.low.ndim > 1 for leaf in space.leaves)
    if has_matrix and model.get("post_fcnet_hiddens"):
        raise Unsupported("post_fcnet_hiddens isn't supported on observations that aren't flat.")
    if config.get("_disable_preprocessor_api") and space.parts is not None:
        raise Unsupported("_disable_preprocessor_api isn't supported on nested observations.")


def _spaces(
    saved: SavedPolicy, env: str | None, request: Request
) -> tuple[ForeignSpace, ForeignSpace]:
    if saved.spaces:
        return request.agreeing_spaces(*map(foreign_space, saved.spaces))
    if request.observations and request.actions:
        return request.observations, request.actions
    # An id with no version means the latest, which serves where gym has retired the saved one.
    for name in dict.fromkeys([env, re.sub(r"-v\d+$", "", env)]) if env else ():
        try:
            observations, actions = spaces_of(name)
        except EnvError:
            continue
        if name != env:
            warn(f"{env} is gone, so its spaces were taken from its latest version. See --env.")
        return request.observations or observations, request.actions or actions
    problem = (
        f"its environment, {env}, can't be made here" if env else "its environment isn't named"
    )
    raise Unsupported(
        f"a checkpoint from before Ray 2 holds no spaces, and {problem}. Pass --env, with an id "
        "or module:function."
    )


def _activation(actor: Actor, config: Mapping[str, Data], model: Mapping[str, Data]) -> Data:
    if actor.is_deterministic:
        return config.get("actor_hidden_activation", "relu")
    name = model.get("fcnet_activation", "tanh")
    if not model.get("fcnet_hiddens", True):
        name = model.get("post_fcnet_activation", "relu")
    return _ACTIVATION_ALIASES.get(name, name)


def _filter(saved: Mapping[str, Data] | None) -> list[Layer]:
    if saved is None:
        return []
    running = saved.get("rs") or saved["running_stats"]
    if isinstance(running, list) and len(running) == 1:
        running = running[0]
    fields = attributes(running)
    if saved.get("no_preprocessor") or not fields:
        raise Unsupported("its filter has statistics for each part of the observation.")
    names = ("_n", "_M", "_S") if "_n" in fields else ("num_pushes", "mean_array", "std_array")
    count = float(fields[names[0]])
    mean, squares = (numbers(from_text(fields[name]), "the filter") for name in names[1:])
    if count < 2:
        raise Unsupported("its MeanStdFilter has no statistics: it was saved before it saw any.")
    std = np.sqrt(squares / (count - 1)) + _STD_OFFSET
    clip = saved["clip"] or np.inf
    return [
        network.observation_filter(
            mean if saved["demean"] else np.zeros_like(mean),
            std if saved["destd"] else np.ones_like(std),
            -clip,
            clip,
        )
    ]


def _action_settings(actor: Actor, saved: SavedPolicy, actions: ForeignSpace) -> dict[str, Any]:
    config = saved.config or {}
    is_recent = saved.version >= NORMALIZED_ACTIONS
    boxes = [leaf for leaf in actions.space.leaves if not leaf.discrete]
    is_bounded = [ActionCodec(leaf).bounded.all() for leaf in boxes]
    rescale = bool(config.get("normalize_actions", is_recent)) and any(is_bounded)
    if not is_recent and actions.space.parts is not None:
        rescale = False  # the wrapper that did it passed nested actions on as they were
    if rescale and not all(is_bounded):
        raise Unsupported("normalize_actions with only some actions bounded isn't supported.")
    bounding = None
    if actor.is_deterministic and ActionCodec(actions.space).bounded.any():
        bounding = "tanh"
    elif rescale and not is_recent and config.get("clip_actions", True):
        bounding = "clip"
    stochastic = not actor.is_deterministic
    return {"stochastic": stochastic, "bounding": bounding, "rescale_actions": rescale}


def _lstm(actor: Actor, saved: SavedPolicy, input_size: int, gates: str | None) -> Layer:
    assert actor.lstm is not None
    kernel, bias = actor.lstm["kernel"], actor.lstm["bias"]
    if "recurrent_kernel" in actor.lstm:
        gates = gates or _keras_gates(actor, saved)
        return network.lstm(actor.lstm, "ifgo", gates, len(kernel) - input_size)
    # TF 1's LSTMCell has one kernel over the input and h, and adds 1 to its forget gate.
    units = len(bias) // 4
    weights = {
        "kernel": kernel[:-units],
        "recurrent_kernel": kernel[-units:],
        "bias": bias + np.repeat([0, 0, 1, 0], units),
    }
    return network.lstm(weights, "igfo", "sigmoid", len(kernel) - units - input_size)


def _keras_gates(actor: Actor, saved: SavedPolicy) -> str:
    """Keras's gates are hard_sigmoid on TF 1 and sigmoid on TF 2, and no file names its version."""
    if saved.version and saved.version < _TF2_LAYERS:
        return "hard_sigmoid"
    is_tf2 = actor.lstm_has_cell or (saved.config or {}).get("framework") == "tf2"
    gates, other = ("sigmoid", "hard_sigmoid") if is_tf2 else ("hard_sigmoid", "sigmoid")
    if not (is_tf2 and saved.version):
        exception = "with Ray 0.8.6 or older" if is_tf2 else "on TF 2"
        warn(
            f"The checkpoint doesn't say what its LSTM's gates use. Assumed {gates}. If it was "
            f"trained {exception}, pass --lstm-gates {other}; if not, --lstm-gates {gates}."
        )
    return gates


def _previous_inputs(width: int, model: Mapping[str, Data], codec: ActionCodec) -> dict[str, Any]:
    """What the LSTM's last `width` inputs are. Old versions feed a choice as its number."""
    both = model.get("lstm_use_prev_action_reward") is True
    reads_action = both or bool(model.get("lstm_use_prev_action"))
    reads_reward = both or bool(model.get("lstm_use_prev_reward"))
    action_widths = {None: 0, "values": codec.continuous_size + len(codec.counts)}
    if codec.counts:
        action_widths["one_hot"] = sum(codec.counts)
    readings = [
        (action, reward)
        for action, action_width in action_widths.items()
        for reward in (False, True)
        if action_width + (1 if reward else 0) == width
        if not model or (action is not None, reward) == (reads_action, reads_reward)
    ]
    if not readings:
        raise Unsupported(
            f"its LSTM takes {width} more inputs than the layer before it gives, which doesn't fit "
            f"its settings and the actions {codec.space}."
        )
    if len(readings) > 1 and not model:
        raise Unsupported(
            "its LSTM reads the previous action or reward, and only its params.json says which."
        )
    return {"previous_action": readings[0][0], "previous_reward": readings[0][1]}
