"""From an RLlib policy to a chain of layers."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from tfharness.errors import EnvError, warn
from tfharness.importers import network
from tfharness.importers.network import Imported, Layer
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.reading.records import Data
from tfharness.importers.request import Request, spaces_of, started
from tfharness.importers.rllib.checkpoint import NORMALIZED_ACTIONS, SavedPolicy, read_policy
from tfharness.importers.rllib.inputs import input_layers, keys_as_flattened
from tfharness.importers.rllib.weights import Actor, listed_actor, named_actor
from tfharness.importers.spaces import ForeignSpace, foreign_space
from tfharness.rollout.actions import ActionCodec
from tfharness.spaces import Space

_CUSTOM_SETTINGS = "custom_model", "custom_action_dist", "custom_preprocessor", "use_attention"
_ENV_ID = re.compile(r"[\w./-]{1,100}")  # with no colon, which would import a module
_ACTIVATION_ALIASES = {None: "linear", "silu": "swish"}
#: DDPG looks its activation up in `tf.nn`, and takes relu for these.
_NOT_IN_TF_NN = "linear", "hard_sigmoid"
#: Before this version RLlib used TF 1's Keras layers, even on TF 2.
_TF2_LAYERS = 0, 8, 7


def import_checkpoint(content: Data, path: Path, request: Request) -> Imported:
    """Return one policy of the checkpoint whose main file, at `path`, has this content."""
    request.refuse_unused(
        "a checkpoint of RLlib", "activation", "lstm_gates", "policy_id", "normalize_actions"
    )
    saved = read_policy(content, path, request.policy_id)
    config = saved.config or {}
    model = config.get("model") or {}
    _refuse_custom_parts(config, model)
    env = config.get("env")
    env = env if isinstance(env, str) and _ENV_ID.fullmatch(env) else None
    observations, actions = _spaces(saved, env, request)
    _refuse_branches(config, model, observations.space)
    has_dicts = observations.space.parts is not None
    sample = started(request.env).raw_obs if request.env and has_dicts else None
    observations = observations.reordered(keys_as_flattened, sample)
    actions = actions.reordered(lambda space, _: space.parts)  # whose keys are sorted
    codec = ActionCodec(actions.space)
    if isinstance(saved.weights, np.ndarray):
        raise Unsupported("its weights are one flat vector, as before Ray 0.8.")
    if isinstance(saved.weights, dict):
        actor = named_actor(saved.weights, saved.policy_id)
    elif saved.config is None:
        raise Unsupported("its weights have no names, so it needs its trial's params.json.")
    else:
        actor = listed_actor(saved.weights, model, codec.continuous_size)

    if saved.config is None:
        saved = saved._replace(config=_stated_config(request, actor, codec))
    elif request.normalize_actions is not None:
        saved = saved._replace(config={**config, "normalize_actions": request.normalize_actions})
    activation = request.activation or _activation(actor, config, model)
    actions = _with_whole_numbers_as_choices(actions, actor, saved)
    codec = ActionCodec(actions.space)
    layers = input_layers(saved, observations)
    for group in actor.hidden:
        layers += [network.dense(group), network.activation(activation)]
    settings = _action_settings(actor, saved, actions)
    if actor.lstm is not None:
        width = layers[-2].options["units"] if actor.hidden else len(observations.input_columns())
        lstm = _lstm(actor, saved, width, request.lstm_gates)
        settings.update(
            _previous_inputs(lstm.options["extra_inputs"], model, codec),
            reward_clip=saved.reward_clip,
        )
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
        name = config.get("actor_hidden_activation", "relu")
        return "relu" if name in _NOT_IN_TF_NN else _ACTIVATION_ALIASES.get(name, name)
    name = model.get("fcnet_activation", "tanh")
    if not model.get("fcnet_hiddens", True):
        name = model.get("post_fcnet_activation", "relu")
    return _ACTIVATION_ALIASES.get(name, name)


def _stated_config(request: Request, actor: Actor, codec: ActionCodec) -> dict[str, Data]:
    """What the user says in the place of a lost params.json."""
    needed = ["--activation NAME"] if actor.hidden and not request.activation else []
    if codec.bounded.any() and request.normalize_actions is None:
        needed.append("--normalize-actions yes or no")
    if needed:
        raise Unsupported(
            "its settings are in its trial's params.json, which is neither beside it nor one "
            f"folder up. Put it there, or pass {' and '.join(needed)}."
        )
    return {"normalize_actions": request.normalize_actions}


def _with_whole_numbers_as_choices(
    actions: ForeignSpace, actor: Actor, saved: SavedPolicy
) -> ForeignSpace:
    """Recent versions choose among the values of an integer Box. Older ones drew them as floats."""

    def as_choices(leaf: Space) -> Space:
        return Space(leaf.low, leaf.high, True) if leaf.dtype.kind == "i" else leaf

    boxes = [leaf for leaf in actions.space.leaves if leaf.dtype.kind == "i" and not leaf.discrete]
    if not boxes or actor.is_deterministic or saved.version < NORMALIZED_ACTIONS:
        return actions
    adds_low = (saved.config or {}).get("normalize_actions", True)
    for leaf in boxes:
        is_even = np.ptp(leaf.low) == np.ptp(leaf.high) == 0 and leaf.bounded.all()
        if not is_even or (leaf.low.any() and not adds_low):
            raise Unsupported(
                f"RLlib gives its integer actions {leaf} values outside their bounds."
            )
    if actor.log_std is not None:
        raise Unsupported("free_log_std with integer actions isn't supported.")
    return actions.with_leaves(as_choices)


def _action_settings(actor: Actor, saved: SavedPolicy, actions: ForeignSpace) -> dict[str, Any]:
    config = saved.config or {}
    is_recent = saved.version >= NORMALIZED_ACTIONS
    boxes = [leaf for leaf in actions.space.leaves if not leaf.discrete]
    rescale = bool(config.get("normalize_actions", is_recent)) and any(
        leaf.bounded.all() for leaf in boxes
    )
    if not is_recent and actions.space.parts is not None:
        rescale = False  # the wrapper that did it passed nested actions on as they were
    if rescale and any(leaf.bounded.any() and not leaf.bounded.all() for leaf in boxes):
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
    if is_tf2 and saved.version:
        return "sigmoid"
    if not is_tf2 and saved.version >= (2,):
        return "hard_sigmoid"  # the TF 2 of Ray 2's time names its cell
    raise Unsupported(
        "it doesn't say what its LSTM's gates use. Pass --lstm-gates hard_sigmoid if it was "
        "trained on TF 1 or with Ray 0.8.6 or older, and otherwise --lstm-gates sigmoid."
    )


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
