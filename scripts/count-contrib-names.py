#!/usr/bin/env python3
"""Counts the public names of TF 1.15's `tf.contrib` that `tfharness run` puts back.

Run it with a Python that has `.[old-programs]`. `--missing` also lists the others.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

PARTS = """
    training rnn seq2seq legacy_seq2seq distributions opt data lookup summary eager layers slim
    framework
"""
#: The modules among a part's names are only its imports and inner paths.
LIST = """
import inspect, json, sys, tensorflow as tf
parts = {part: getattr(tf.contrib, part) for part in json.load(sys.stdin)}
print(json.dumps({
    part: [n for n in dir(module) if n[0] != "_" and not inspect.ismodule(getattr(module, n))]
    for part, module in parts.items()
}))
"""
LOOK_UP = """
import json, sys, tensorflow as tf
print(json.dumps({
    part: [name for name in names if not hasattr(getattr(tf.contrib, part), name)]
    for part, names in json.load(sys.stdin).items()
}))
"""


def ask(flags: list[str], source: str, question: object) -> dict[str, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ask.py").write_text(source)
        command = [sys.executable, "-m", "tfharness", "run", *flags, "ask.py"]
        output = subprocess.check_output(command, input=json.dumps(question), text=True, cwd=folder)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    names = ask(["--tf", "1.15"], LIST, PARTS.split())
    missing = ask([], LOOK_UP, names)
    for part in names:
        listed = missing[part] if "--missing" in sys.argv else []
        print(f"{part:15}{len(names[part]) - len(missing[part]):4} of {len(names[part])}", *listed)
    total = sum(map(len, names.values()))
    found = total - sum(map(len, missing.values()))
    print(f"{'all':15}{found:4} of {total}: {found / total:.0%}")


if __name__ == "__main__":
    main()
