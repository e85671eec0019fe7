import re

import pytest

from tests.support import ROOT, python


@pytest.mark.long
def test_the_lstm_trader_profits_on_unseen_prices_without_tensorflow(tmp_path):
    pytest.importorskip("onnxruntime")
    result = python(ROOT / "examples" / "lstm_trader.py", cwd=tmp_path)
    found = re.search(r"unseen prices: (\S+)%, TensorFlow loaded: False", result.out)
    assert found, result
    assert float(found.group(1)) > 0.6  # the prices have no drift, so holding earns about 0
