"""The few names that old programs miss in pandas, scikit-learn, Pillow and their like."""

from __future__ import annotations

import inspect
from typing import Any, Callable

from tfharness.tf1.modules import Names, add_missing, provide
from tfharness.tf1.probe.hooks import after_import, wrap

_MOVED = {
    "PIL.Image": Names("PIL.Image", "ANTIALIAS=LANCZOS CUBIC=BICUBIC LINEAR=BILINEAR"),
    "matplotlib.cm": Names("matplotlib.pyplot", "get_cmap"),
    "networkx": Names(
        "networkx",
        "from_numpy_matrix=from_numpy_array from_scipy_sparse_matrix=from_scipy_sparse_array",
    ),
    "sklearn.manifold": Names("sklearn.manifold", "t_sne=_t_sne"),
}


def put_back() -> None:
    """Have each library changed when the program imports it."""
    for module, names in _MOVED.items():
        add_missing(module, names)
    provide("sklearn.cross_validation", Names("sklearn.model_selection", "train_test_split"))
    provide("sklearn.grid_search", Names("sklearn.model_selection", "GridSearchCV ParameterGrid"))
    provide("sklearn.externals.joblib", "joblib")
    provide("sklearn.externals.six", "six")
    after_import("gin.config", _gin)
    after_import("h5py", _h5py)
    after_import("matplotlib", _plot_settings)
    after_import("matplotlib.axes", _axes)
    after_import("matplotlib.figure", _figures)
    after_import("matplotlib.style.core", _styles)
    after_import("networkx", _networkx)
    after_import("pandas", _pandas)
    after_import("yaml", _yaml)


def _add(kind: type, **members: object) -> None:
    for name, member in members.items():
        if not hasattr(kind, name):
            setattr(kind, name, member)


def _gin(config: Any) -> None:
    if "denylist" not in inspect.signature(config.configurable).parameters:
        return
    renamed = {"blacklist": "denylist", "whitelist": "allowlist"}
    for name in ("configurable", "external_configurable", "register"):

        @wrap(config, name)
        def _call(call: Callable[..., object], *args: object, **kwargs: object) -> object:
            return call(*args, **{renamed.get(key, key): value for key, value in kwargs.items()})


def _h5py(h5py: Any) -> None:
    _add(h5py.Dataset, value=property(lambda dataset: dataset[()]))


def _plot_settings(matplotlib: Any) -> None:
    for key in ("pgf.preamble", "text.latex.preamble"):  # each took a list of lines
        matplotlib.rcParams.validate[key] = lambda x: x if isinstance(x, str) else "\n".join(x)


def _figures(figure: Any) -> None:
    @wrap(figure.Figure, "gca")
    def _gca(gca: Callable[..., object], self: Any, **options: object) -> object:
        return self.add_subplot(**options) if options else gca(self)


def _axes(axes: Any) -> None:
    _add(axes.Axes, set_axis_bgcolor=axes.Axes.set_facecolor)

    @wrap(axes.Axes, "hist")
    def _hist(hist: Callable[..., object], *args: object, **kwargs: object) -> object:
        if "normed" in kwargs:
            kwargs["density"] = bool(kwargs.pop("normed"))
        return hist(*args, **kwargs)


def _styles(core: Any) -> None:
    for name, style in list(getattr(core, "library", {}).items()):
        core.library.setdefault(name.replace("seaborn-v0_8", "seaborn"), style)


def _networkx(networkx: Any) -> None:
    @wrap(networkx, "adjacency_matrix")
    def _adjacency(adjacency: Callable[..., object], *args: object, **kwargs: object) -> object:
        import scipy.sparse

        # On the sparse array that it now gives, `*` multiplies element by element.
        return scipy.sparse.csr_matrix(adjacency(*args, **kwargs))


def _pandas(pandas: Any) -> None:
    def append_rows(frame: Any, other: Any, ignore_index: bool = False, **options: Any) -> object:
        if isinstance(other, dict):
            other = pandas.Series(other)
        if isinstance(other, pandas.Series):
            other = pandas.DataFrame(
                [other.to_dict()], pandas.Index([other.name], tupleize_cols=False)
            )
        elif isinstance(other, list) and not isinstance(other[0], pandas.DataFrame):
            other = pandas.DataFrame(other)
        return append(frame, other, ignore_index, **options)

    def append(table: Any, other: Any, ignore_index: bool = False, **options: Any) -> object:
        others = other if isinstance(other, (list, tuple)) else [other]
        return pandas.concat([table, *others], ignore_index=ignore_index, **options)

    def as_matrix(table: Any, columns: object = None) -> object:
        return (table if columns is None else table[columns]).to_numpy(copy=True)

    _add(pandas.DataFrame, append=append_rows, as_matrix=as_matrix)
    _add(pandas.DataFrame, iteritems=pandas.DataFrame.items)
    _add(pandas.Series, append=append, as_matrix=as_matrix, iteritems=pandas.Series.items)


def _yaml(yaml: Any) -> None:
    @wrap(yaml, "load")
    def _load(load: Callable[..., object], stream: object, Loader: object = None) -> object:
        return load(stream, Loader or getattr(yaml, "FullLoader", yaml.SafeLoader))
