"""How long the command takes to start, beside importing pandas."""

import compileall
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from _common import best_times, parser, print_machine, print_table

import nearwise as nw
from nearwise.datasets import make_sepsis


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--repeats", type=int, default=7)
    repeats = arguments.parse_args().repeats
    nearwise = shutil.which("nearwise", path=Path(sys.executable).parent) or "nearwise"
    compileall.compile_dir(Path(nw.__file__).parent, quiet=1)  # as pip does when it installs
    folder = tempfile.TemporaryDirectory()
    run = partial(subprocess.run, check=True, capture_output=True, cwd=folder.name)
    X, outcome = make_sepsis(600, random_state=0)
    X.assign(outcome=outcome).to_csv(Path(folder.name, "all.csv"), index=False)
    X[:1].to_csv(Path(folder.name, "one.csv"), index=False)
    run([nearwise, "fit", "all.csv", "--target", "outcome", "--no-score", "-o", "model.nw"])
    commands = {
        'python -c "import pandas"': [sys.executable, "-c", "import pandas"],
        "python -c pass": [sys.executable, "-c", "pass"],
        'python -c "import nearwise"': [sys.executable, "-c", "import nearwise"],
        "nearwise --help": [nearwise, "--help"],
        "nearwise fit --help": [nearwise, "fit", "--help"],
        "nearwise predict model.nw one.csv": [nearwise, "predict", "model.nw", "one.csv"],
        "the same, with -o out.csv": [nearwise, "predict", "model.nw", "one.csv", "-o", "out.csv"],
    }
    runs = [partial(run, words) for words in commands.values()]
    seconds = [best for best, _ in best_times(runs, repeats)]
    print_machine()
    print_table(
        [
            {
                "command": f"`{name}`",
                "seconds": round(time, 3),
                "share": round(time / seconds[0], 2),
            }
            for name, time in zip(commands, seconds, strict=True)
        ]
    )


if __name__ == "__main__":
    main()
