"""The memory of a command and its children: `python -m benchmarks.memory COMMAND...`"""

import contextlib
import sys
import time

import numpy as np
import psutil


def main() -> None:
    command, samples = psutil.Popen(sys.argv[1:]), []
    while command.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            samples.append(
                sum(p.memory_info().rss for p in (command, *command.children(True))) / 1e9
            )
        time.sleep(0.5)
    tenths = " ".join(
        f"{part.max():.2f}" for part in np.array_split(samples, min(len(samples), 10))
    )
    print(f"peak GB in each tenth of the run: {tenths}")


if __name__ == "__main__":
    main()
