"""Loading TensorFlow for a command."""

from __future__ import annotations

import os
import warnings

from tfharness.errors import HarnessError
from tfharness.system.quiet import silenced


def load_tensorflow() -> None:
    """Import TensorFlow without its start-up messages, and turn its logs down.

    This changes the whole process, so call it only from a command.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with silenced(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from tfharness.graph.compat import tf
            from tfharness.graph.scope import GraphScope

            tf.get_logger().setLevel("ERROR")
            with GraphScope() as scope:  # the first session reports on the hardware
                scope.initialize()
    except (ImportError, TypeError, AttributeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise HarnessError(f"TensorFlow doesn't load: {cause} Run `tfharness doctor`.") from None
