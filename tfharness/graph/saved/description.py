"""What `tfharness inspect` shows of a saved graph."""

from __future__ import annotations

from typing import Iterable, Mapping

from tfharness.graph import checks, saver
from tfharness.graph.saved import reading
from tfharness.graph.saved.loading import load_graph
from tfharness.graph.saved.scope import SavedGraphScope, TensorInfo
from tfharness.graph.saved_files import require_saved_graph
from tfharness.system.files import PathLike
from tfharness.system.tables import format_table

_KINDS = {
    "checkpoint": "a Saver checkpoint",
    "frozen": "a frozen graph",
    "saved_model": "a SavedModel",
}
_SHOWN_OUTPUTS = 20
_SHOWN_NEEDS = 4


def describe_graph(path: PathLike) -> tuple[dict[str, object], str]:
    """List a saved graph's inputs, likely outputs and variables, as plain data and as text."""
    files = require_saved_graph(path)
    data: dict[str, object] = {"path": str(path), "format": files.kind}
    if files.graph is None:
        values = saver.read_variables(path)
        variables = [TensorInfo(name, str(v.dtype), v.shape) for name, v in values.items()]
        data.update(inputs={}, outputs={}, variables=_plain(variables), signatures={}, blocked={})
        title = f"{path} is a Saver checkpoint with no .meta, so it has variables and no graph."
        return data, "\n\n".join([title, *_variables_text(variables)])

    with load_graph(path) as scope, reading.reporting_damage(path):
        inputs = list(scope.inputs.values())
        outputs = list(scope.outputs.values())
        fed = {*(info.name.partition(":")[0] for info in inputs), *scope.blocked}
        needs = {
            output.name: _needs(scope, output.name, fed) for output in outputs[:_SHOWN_OUTPUTS]
        }
        variables = [TensorInfo.of(v)._replace(name=name) for name, v in scope.variables.items()]
    data.update(inputs=_plain(inputs), outputs=_plain(outputs), variables=_plain(variables))
    data.update(signatures=scope.signatures, blocked=scope.blocked)

    rows = [(*_row(output), needs[output.name]) for output in outputs[:_SHOWN_OUTPUTS]]
    sections = [
        f"{path} is {_KINDS[files.kind]}.",
        format_table(("input", "dtype", "shape"), [_row(info) for info in inputs]),
        format_table(("likely output", "dtype", "shape", "needs"), rows),
    ]
    if len(outputs) > len(rows):
        sections.append(f"--json lists {len(outputs) - len(rows)} less likely outputs.")
    sections += _signatures_text(scope.signatures)
    sections += _variables_text(variables)
    if scope.blocked:
        kinds = ", ".join(map(repr, sorted(set(scope.blocked.values()))))
        sections.append(f"Its ops of these types are never run: {kinds}.")
    return data, "\n\n".join(sections)


def _needs(scope: SavedGraphScope, name: str, fed: set[str]) -> str:
    """Which of the ops in `fed` a tensor is computed from."""
    ops = checks.ancestors([checks.own_element(scope.graph, name)])
    names = sorted(op.name for op in ops if op.name in fed)
    return ", ".join(names if len(names) <= _SHOWN_NEEDS else [*names[:_SHOWN_NEEDS], "..."])


def _signatures_text(signatures: Mapping[str, Mapping[str, Mapping[str, str]]]) -> list[str]:
    rows = [
        (signature, side, key, tensor)
        for signature, sides in signatures.items()
        for side, tensors in sides.items()
        for key, tensor in tensors.items()
    ]
    return [format_table(("signature", "side", "key", "tensor"), rows)] if rows else []


def _variables_text(variables: list[TensorInfo]) -> list[str]:
    rows = [_row(info) for info in variables if not saver.is_training_state(info.name)]
    sections = [format_table(("variable", "dtype", "shape"), rows)] if rows else []
    if len(rows) < len(variables):
        sections.append(
            f"--json lists {len(variables) - len(rows)} more, which are the optimizer's."
        )
    return sections


def _row(info: TensorInfo) -> tuple[str, str, str]:
    return info.name, info.dtype, "unknown" if info.shape is None else str(list(info.shape))


def _plain(tensors: Iterable[TensorInfo]) -> dict[str, dict[str, object]]:
    return {info.name: {"dtype": info.dtype, "shape": info.shape} for info in tensors}
