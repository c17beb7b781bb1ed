"""Run lessons at full size, one after another, and put their pictures and running times into the gallery.

`make gallery` runs them all, and `make gallery LESSONS="07 20"` those two.
"""

import io
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from minigrad.files import write_atomically

PICTURES = Path(__file__).resolve().parent
EXAMPLES = PICTURES.parent
GALLERY = EXAMPLES / "README.md"


def save_picture(figure: Path) -> None:
    with Image.open(figure) as file:
        picture = file.convert("RGB")
    picture.thumbnail((900, 900), Image.Resampling.LANCZOS)
    webp = io.BytesIO()
    picture.save(webp, "webp", quality=80, method=6)
    write_atomically(PICTURES / f"{figure.stem}.webp", webp.getvalue())


def save_time(lesson: Path, seconds: float) -> None:
    """The time is the last cell of the row that links to the lesson."""
    row = rf"(?m)^(\|.*\({re.escape(lesson.name)}\).*\|)[^|]*\|$"
    text, rows = re.subn(row, rf"\1 {seconds:.0f} s |", GALLERY.read_text(encoding="utf-8"))
    if rows != 1:
        raise ValueError(f"expected one row for {lesson.name} in {GALLERY}, got {rows}")
    write_atomically(GALLERY, text.encode())


def refresh(lesson: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([sys.executable, lesson], cwd=folder, env=os.environ | {"MINIGRAD_REDUCED": "0"}, check=True)
        seconds = time.perf_counter() - start
        (figure,) = Path(folder).glob("figures/*.png")
        save_picture(figure)
    save_time(lesson, seconds)
    print(f"== {lesson.name}: {seconds:.0f} s\n", flush=True)


if __name__ == "__main__":
    lessons = {path.name[:2]: path for path in sorted(EXAMPLES.glob("*.py"))}
    if unknown := set(sys.argv[1:]) - set(lessons):
        sys.exit(f"expected numbers from {min(lessons)} to {max(lessons)}, got {', '.join(sorted(unknown))}")
    for number in sys.argv[1:] or lessons:
        refresh(lessons[number])
