"""Peak memory of a whole process that attacks 10,000 digits: python -m benchmarks.memory (Linux)."""

import re
from pathlib import Path

import attacks
import minigrad

if __name__ == "__main__":
    attacks.pgd(minigrad.models.thesis_cnn(rng=0, device="cpu"), *minigrad.data.mnist().train, eps=0.3, steps=3)
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
    print(f"Peak memory for PGD on 10,000 digits, thesis CNN: {peak / 1e6:.0f} MB")
