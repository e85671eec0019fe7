"""Finding the op that first gave NaN, and the layers that take the time."""

from __future__ import annotations

import collections
import re
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from tfharness.graph import checks, compat
from tfharness.graph.compat import Element, Operation, Session, Tensor, v1

#: The message of the check that stands before every step of `Adam`.
BAD_GRADIENT = "tfharness found a bad gradient"
_CHANGING = re.compile(r"Assign|Apply|Scatter(?!Nd$)|Enqueue|Dequeue|PyFunc|Insert|CountUpTo")
#: What runs only inside a branch or a loop can't be looked at, and a constant is as it was meant.
_UNSEEN = re.compile(r"Switch|Enter|Const")
_LIBRARIES = re.compile(r"[/\\](site-packages|dist-packages|lib[/\\]python[\d.]+)[/\\]|^<frozen")
_PACKAGE = str(Path(__file__).parent.parent)


def changes_state(op: Operation) -> bool:
    """Whether running `op` twice differs from running it once."""
    return bool(_CHANGING.search(op.type)) and not op.type.startswith(
        ("TensorArray", "TensorList", "TensorScatter")
    )


def first_cause(
    session: Session, outputs: Sequence[Element], feed: Sequence[tuple[Tensor, np.ndarray]]
) -> str:
    """Compute every tensor behind `outputs` that changes nothing, and name the first bad one."""
    for tensor, array in feed:
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            return f"The input {checks.label(tensor)} holds NaN or infinity."
    needed = set(checks.ancestors(outputs, [tensor for tensor, _ in feed]))
    changing: set[Operation] = set()
    tensors = []
    for op in filter(needed.__contains__, session.graph.get_operations()):  # in order of creation
        sources = {*(tensor.op for tensor in op.inputs), *op.control_inputs}
        if changes_state(op) or op.type == "CheckNumerics" or sources & changing:
            changing.add(op)
        elif not _UNSEEN.search(op.type) and op._control_flow_context is None:
            tensors += [tensor for tensor in op.outputs if tensor.dtype.is_floating]
    values = session.run(tensors, {tensor.name: array for tensor, array in feed})
    for tensor, value in zip(tensors, values):
        if not np.isfinite(value).all():
            return _describe(tensor.op)
    return "No op gives NaN when it is run again, so a draw or an update did."


def seconds_by_layer(
    session: Session, fetches: Any, feed: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """Return the time of one run, summed by the name scope of each op."""
    options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
    for _ in range(2):  # the first prepares the graph
        metadata = v1.RunMetadata()
        session.run(fetches, feed, options, metadata)
    seconds: dict[str, float] = collections.defaultdict(float)
    for node in (node for device in metadata.step_stats.dev_stats for node in device.node_stats):
        layer = re.sub(r"/[^/]*_grad(_\d+)?/.*", "/", node.node_name.partition(":")[0]).rpartition(
            "/"
        )[0]
        seconds[re.sub(r"^gradients_\d+", "gradients", layer) or "other"] += (
            node.all_end_rel_nanos / 1e9
        )
    return dict(sorted(seconds.items(), key=lambda item: -item[1]))


def _describe(op: Operation) -> str:
    source = op.inputs[0].op if op.type in ("ReadVariableOp", "Identity") else op
    if source.type in compat.VARIABLE_OPS:
        return f"The variable {checks.label(source)} holds NaN or infinity."
    forward = _forward_op(op)
    what = f"the {forward.type} op {checks.label(forward)}"
    frames = [
        frame
        for frame in forward.traceback
        if not _LIBRARIES.search(frame[0]) and not frame[0].startswith(_PACKAGE)
    ]
    where = f", made at {frames[-1][0]}:{frames[-1][1]}" if frames else ""
    return f"It began in {what if forward is op else f'the gradient of {what}'}{where}."


def _forward_op(op: Operation) -> Operation:
    found = re.search(r"gradients(?:_\d+)?/(.+)_grad(?:_\d+)?/", op.name)
    try:
        return op.graph.get_operation_by_name(found[1]) if found else op
    except KeyError:
        return op
