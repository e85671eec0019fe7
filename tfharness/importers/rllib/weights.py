"""The layers of RLlib's own models, found by their names or by their order."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from tfharness.importers.network import Group, checked_arrays, custom_network, group_by_layer
from tfharness.importers.reading.files import Unsupported
from tfharness.importers.reading.records import Data

#: Critics, target networks and training state, under the names of every version.
_UNUSED = re.compile(
    r"(fc_value_\d+|value_out|values|value|(fc_\d+|fc_out|logits|actor_hidden_\d+|actor_out))"
    r"(_\d+)?|lstm_\d+(/.*)?|(sequential|value_function|target|critic|twin_q|q_func|optimizer).*"
    r"|.*/(Adam|RMSProp)(_\d+)?"
)


class Actor(NamedTuple):
    """The actor's layers.

    Attributes:
        hidden: The dense layers before the LSTM or the head.
        head: The last layer.
        is_deterministic: Whether it is DDPG's or TD3's.
        log_std: The log spread of the actions, if it is a variable of its own.
        lstm: The LSTM's variables, if it has one.
        lstm_has_cell: Whether their names have the level for the cell that TF 2 adds.
    """

    hidden: list[Group]
    head: Group
    is_deterministic: bool = False
    log_std: np.ndarray | None = None
    lstm: Group | None = None
    lstm_has_cell: bool = False


def named_actor(weights: Mapping[str, Data], policy_id: str) -> Actor:
    """Return the actor of a policy that ran in graph mode."""
    if any(re.search(r"\.(weight|bias)$", name) for name in weights):
        raise Unsupported("it is a PyTorch policy, and only TensorFlow's are imported.")
    scope = re.compile(rf"^{re.escape(policy_id)}(_wk\d+)?/(default_model/)?")
    variables = {scope.sub("", name): value for name, value in weights.items()}
    variables.pop("_optimizer_variables", None)
    groups = group_by_layer(variables)
    loose = groups.pop("", {})  # scalars such as the KL coefficient, and the log spread
    groups = {name: group for name, group in groups.items() if any(map(np.ndim, group.values()))}

    def take(pattern: str) -> list[str]:
        names = [name for name in groups if re.fullmatch(pattern, name)]
        return sorted(names, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])

    lstm = take(r"lstm(/lstm_cell(_\d+)?)?|rnn/lstm_cell")
    stack = take(r"fc_?\d+")
    deterministic = take(r"actor_hidden_\d+") + take("actor_out") or take(r"policy/dense(_\d+)?")
    heads = take("logits|action") if lstm else take("fc_out") or take("logits")
    used = deterministic or [*stack, *heads]
    unknown = [
        name
        for name in groups
        if name not in used + lstm and not (_UNUSED.fullmatch(name) or name == "fc_out")
    ]
    if deterministic:
        unknown += stack  # a network of its own before the actor and the critic
    if unknown or not used or used[-1] in stack or len(lstm) > 1:
        raise custom_network(unknown or list(groups))
    *hidden, head = (groups[name] for name in used)
    actor = Actor(list(hidden), head, bool(deterministic), loose.get("log_std"))
    return actor._replace(lstm=groups[lstm[0]], lstm_has_cell="cell" in lstm[0]) if lstm else actor


def listed_actor(weights: Sequence[Data], model: Mapping[str, Data], action_size: int) -> Actor:
    """Return the actor of a policy that ran eagerly, whose variables are a list with no names."""
    arrays = [array for array in checked_arrays(weights) if array.ndim]
    log_std = None
    groups: list[Group] = []
    while arrays:
        ranks = [array.ndim for array in arrays[:3]]
        if ranks[0] == 1:
            log_std = arrays.pop(0)
            continue
        names = ["kernel", "recurrent_kernel", "bias"] if ranks == [2, 2, 1] else ["kernel", "bias"]
        groups.append(dict(zip(names, arrays)))
        arrays = arrays[len(names) :]
    shapes = [group["kernel"].shape for group in groups]
    if any(len(shape) != 2 for shape in shapes):
        raise custom_network(list(map(str, shapes)))

    # DDPG's actor comes first, and then a critic's hidden layer, which takes the action too.
    for index, (shape, (critic_inputs, critic_units)) in enumerate(zip(shapes, shapes[1:])):
        is_critic = critic_inputs == shapes[0][0] + action_size and critic_units > 1
        if shape[1] == action_size and is_critic and log_std is None and not model.get("use_lstm"):
            return Actor(groups[:index], groups[index], is_deterministic=True)

    lstms = [index for index, group in enumerate(groups) if "recurrent_kernel" in group]
    stack = groups[: lstms[0]] if lstms else groups
    depth = len([*model.get("fcnet_hiddens", (256, 256)), *(model.get("post_fcnet_hiddens") or ())])
    actor_layers = depth if lstms else depth + 1
    critic_layers = len(stack) - actor_layers
    if critic_layers not in (1, depth + 1):
        raise custom_network(list(map(str, shapes)))
    # Keras lists layers by their distance from the outputs, farthest first, and the actor's first
    # among equals. A log spread of its own puts one more layer after the actor.
    extra = 1 if log_std is not None and not lstms else 0
    distances = [(distance + extra, True) for distance in range(actor_layers)]
    distances += [(distance, False) for distance in range(critic_layers)]
    order = sorted(distances, reverse=True)
    actor = [group for group, (_, is_actors) in zip(stack, order) if is_actors]
    if critic_layers == 1:  # the critic's head hangs on the actor's last hidden layer
        actor = stack[:actor_layers]
    if lstms:
        return Actor(actor, groups[lstms[0] + 1], lstm=groups[lstms[0]])
    return Actor(actor[:-1], actor[-1], log_std=log_std)
