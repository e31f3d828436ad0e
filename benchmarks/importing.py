"""How long `import_run` takes on large logs, and whether its means are the tools' own.

./dev python -m benchmarks.importing LOG...

The files in tests/fixtures/logs/sources/ write logs of any size with the real tools.
"""

import sys
import time
from pathlib import Path
from statistics import median

import evalbench as eb


def main(paths):
    for path in map(Path, paths):
        seconds = []
        for _ in range(3):
            experiment = None  # So that the garbage collector does not go through the last one.
            began = time.process_time()
            experiment = eb.import_run(path)
            seconds.append(time.process_time() - began)
        size = f"{len(experiment.df):,} samples, {path.stat().st_size / 1e6:.0f} MB"
        print(f"{path.name}: {size}, {median(seconds):.1f} s of processor time", *experiment.notes, sep="\n  ")


if __name__ == "__main__":
    main(sys.argv[1:])
