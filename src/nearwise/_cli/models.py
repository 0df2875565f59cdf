"""Opening and saving a model. Import this inside a command's body."""

from pathlib import Path
from typing import Any

from nearwise._cli.console import say
from nearwise._io.model_file import load, save
from nearwise._utils.messages import counted


def open_model(path: Path, jobs: int | None, needs: str, advice: str) -> Any:
    """A saved model that has the method ``needs``, set to use this run's threads."""
    model = load(path)
    if type(model).__module__.startswith("nearwise.shifts"):
        raise ValueError(f"{path} is a model of chemical shifts. Use: nearwise shifts predict")
    if not hasattr(model, needs):
        raise ValueError(f"{path} holds a {type(model).__name__}, which {advice}")
    if hasattr(model, "n_jobs"):
        model.n_jobs = jobs
    return model


def save_with_rows(model: Any, path: Path, n_rows: int) -> None:
    """Save a model that holds its training rows, and say that it does."""
    save(model, path)
    say(f"Wrote {path}. It holds {counted(n_rows, 'training row')}.")
