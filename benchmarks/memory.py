"""Peak memory of whole commands, on 640 x 640 x 44 scans.

python -m benchmarks.memory
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import biatrial
from benchmarks import data
from benchmarks.servers import BIATRIAL
from biatrial.volumes.files import write_volume

# Linux counts a process's peak from before it replaces itself, so a small one starts each command.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_gb(*arguments: object) -> float:
    """Of one `biatrial` command, on Linux."""
    command = [sys.executable, "-c", _MEASURE, *BIATRIAL, *map(str, arguments)]
    return int(subprocess.check_output(command)) * 1024 / 1e9


def main() -> None:
    """Segment and fine-tune, with few scans and with many."""
    scan, peaks = data.real("full-scan/lge.nii.gz"), []
    with tempfile.TemporaryDirectory() as temporary:
        write_volume(biatrial.segment(scan), label := Path(temporary, "label.nii.gz"))
        for count in (5, 100):
            folder = Path(temporary, str(count))
            for part, source in {"images": scan, "labels": label}.items():
                (folder / part).mkdir(parents=True)
                for number in range(count):
                    (folder / part / f"{number}.nii.gz").symlink_to(source.absolute())
            segmenting = peak_gb("segment", folder / "images", "--out", folder / "drafts")
            tuning = peak_gb("finetune", folder, "--out", folder / "model", "--steps", 60)
            peaks.append(np.array([segmenting, tuning]))
            data.show(f"{count} scans, GB: segment, finetune", peaks[-1], 2)
    data.show("100 scans against 5", peaks[1] / peaks[0], 2)


if __name__ == "__main__":
    main()
