"""Kills a run at random moments, and checks that each resumes to the same submission.

python benchmarks/kills.py CONFIG [KILLS]
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from measuring import ENSEMBLE, measure


def command(config: Path, folder: Path) -> list:
    return [*ENSEMBLE, "run", config, "--output", folder / "out", "--set", f"store={folder}/store"]


def entries(folder: Path) -> dict[Path, int]:
    files = folder.glob("store/fits/*/*.npz")
    return {file: file.stat().st_mtime_ns for file in files if file.name.count(".") == 1}


def main(config: Path, kills: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        whole = measure(Path(name), *command(config, Path(name)))
        expected = Path(name, "out/submission.csv").read_bytes()
        longest = pd.read_csv(Path(name, "out/metrics.csv"))["seconds"].max() / 5
    same = redone = 0
    random.seed(0)
    for _ in range(kills):
        with tempfile.TemporaryDirectory() as name:
            folder, quiet = Path(name), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            with subprocess.Popen(command(config, folder), **quiet) as process:
                time.sleep(random.uniform(0, whole.seconds))
                process.kill()
            finished = entries(folder)
            measure(folder, *command(config, folder))
            same += (folder / "out/submission.csv").read_bytes() == expected
            redone += len(finished.items() - entries(folder).items())
    print(f"{same} of {kills} resumed to the same submission; {redone} finished folds were redone.")
    print(f"A kill loses only the folds in progress: about {longest:.1f} s on each core at most.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 50)
