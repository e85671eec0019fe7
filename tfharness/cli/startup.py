"""Loading TensorFlow for a command."""

from __future__ import annotations

import gc
import os
import sys
import warnings

from tfharness.errors import HarnessError
from tfharness.system.quiet import silenced

#: TensorFlow imports this, and so all of Keras, unless it can't. `tf.keras` needs no such help.
_KERAS_PRELOAD = "keras.src.optimizers"


def load_tensorflow() -> None:
    """Import TensorFlow without its start-up messages, and turn its logs down.

    This changes the whole process, so call it only from a command.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with silenced(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if "tensorflow" not in sys.modules:
                _import_quickly()
            from tfharness.graph.compat import tf
            from tfharness.graph.scope import GraphScope

            tf.get_logger().setLevel("ERROR")
            with GraphScope() as scope:  # the first session reports on the hardware
                scope.initialize()
    except (ImportError, TypeError, AttributeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise HarnessError(f"TensorFlow doesn't load: {cause} Run `tfharness doctor`.") from None


def _import_quickly() -> None:
    """Keras would take half of the import's time, and looking for garbage a quarter."""
    sys.modules[_KERAS_PRELOAD] = None  # type: ignore[assignment]
    gc.disable()
    try:
        import tfharness.graph.compat  # noqa: F401
    finally:
        del sys.modules[_KERAS_PRELOAD]
        gc.freeze()  # modules live for ever
        gc.enable()
