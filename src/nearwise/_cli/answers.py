"""Reading the answers about a table's pairs. Import this inside a command's body."""

from typing import Any

from nearwise._cli.options import refuse
from nearwise._io.judgements import Answers, read_answers
from nearwise._workflows.dataset import Dataset, read_dataset


def load_answered(given: dict[str, Any]) -> tuple[Dataset, Answers | None]:
    """The table and what ``--pairs`` says of it. ``given`` holds the command's options."""
    data = read_dataset(given)
    return data, answers_about(data, None, given)


def answers_about(data: Dataset, source: Any, given: dict[str, Any]) -> Answers | None:
    """The answers alone. ``source`` names each row's table, if there are several."""
    if not given["pair_files"]:
        refuse({"--drop-clashes needs --pairs.": given["drop_clashes"]})
        refuse({"--broken needs --pairs.": given.get("broken")})
        return None
    refuse({"--pairs needs --id, the column of the IDs that the pairs name.": not data.id_column})
    settings = {"drop_clashes": given["drop_clashes"], **given["reading"]}
    settings |= {"source": source, "within": given.get("within", False), "table": data.frame}
    return read_answers(given["pair_files"], data.ids, **settings)


def require_an_answer(given: dict[str, Any], answers: Answers | None) -> None:
    """Refuse sheets that came back as they went out."""
    if answers and not len(answers.pairs.similar) + len(answers.pairs.dissimilar):
        files = ", ".join(map(str, given["pair_files"]))
        raise ValueError(f"No pair in {files} is answered. Write yes or no in the column similar.")
