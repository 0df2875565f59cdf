"""The turns of a judging: show a pair, save its answer, and choose the next."""

import threading
from typing import Any, Self

import numpy as np

from nearwise._io.judgements import Answers, meaning_of, read_answers
from nearwise._judge.cards import Cards
from nearwise._judge.journal import Journal
from nearwise._matching.advice import FEWEST_ANSWERS, Advisor
from nearwise._matching.records.prepared import read_source
from nearwise._matching.suggestions import advisor_for, checked_ids, shown_columns
from nearwise._supervision.pairs import pair_keys, unchecked_pairs
from nearwise._utils.messages import quietly
from nearwise._utils.types import Array
from nearwise._workflows.dataset import Dataset

ANSWERS = {"yes": 1, "no": 0, "unsure": -1}
_ROUND = 10  # answers, after which the slow part of learning is done again


class OutOfTurn(Exception):
    """An answer to a pair that is no longer shown, as from a second tab or a double press."""


class Interview:
    """Its public methods may be called from several threads. In ``with``, it keeps learning."""

    def __init__(
        self,
        advisor: Advisor,
        cards: Cards,
        journal: Journal,
        earlier: Array,
        own: Array,
        task: str,
    ) -> None:
        """``own`` has the two rows and the answer of each of the journal's lines: (n_lines, 3)."""
        self.advisor, self.cards, self.journal, self.task = advisor, cards, journal, task
        self._earlier, self._own = earlier, own
        self._lock, self._is_over = threading.Lock(), False
        self._turn = self._learned_at = 0
        self._learner = threading.Thread()
        self._tell()
        advisor.learn()
        self._shown = self._choose()

    @classmethod
    def of(
        cls,
        data: Dataset,
        journal: Journal,
        earlier: Answers | None,
        show: list[str] | None,
        settings: dict[str, Any],
    ) -> Self:
        """``settings`` are those of ``advisor_for``. ``earlier`` answers count, and stay put."""
        source = settings.get("source")
        ids = checked_ids(data.ids, read_source(source, len(data.frame))[0])
        if not (shown := list(shown_columns(data.frame, show, settings["ignore"]))):
            raise ValueError(
                f"{data.source} has only raw vectors, which nobody can judge. Add columns to read, "
                "or paths of images, with --labels."
            )
        own = before = np.empty((0, 3), np.intp)
        if journal.lines:
            said = np.array([meaning_of(word) for *_, word in journal.lines])
            own = np.column_stack([read_answers([journal.path], ids, source=source).asked, said])
        if earlier is not None:
            parts = earlier.pairs.similar, earlier.pairs.dissimilar, earlier.asked
            before = np.vstack(
                [
                    np.column_stack([ends, np.full(len(ends), code)])
                    for ends, code in zip(parts, ANSWERS.values(), strict=True)
                ]
            )
        cards = Cards(data.frame[shown], ids, source)
        return cls(
            advisor_for(data.frame, **settings), cards, journal, before, own, settings["task"]
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:  # an answer that is being written is finished first
            self._is_over = True
        if self._learner.is_alive():
            self._learner.join()

    def state(self) -> dict[str, Any]:
        """All that the page shows."""
        with self._lock:
            said, outlook, pairs = self._own[:, 2], self.advisor.outlook, self.advisor.pairs
            if outlook.helps:  # its counts may be those of some answers ago
                outlook = self.advisor.too_few(pairs) or outlook
            return {
                "turn": self._turn,
                "task": self.task,
                "file": self.journal.path.name,
                "pair": self._shown and self.cards.pair(*self._shown),
                "counts": {word: int((said == code).sum()) for word, code in ANSWERS.items()},
                "progress": min(1, (len(pairs.similar) + len(pairs.dissimilar)) / FEWEST_ANSWERS),
                "helps": outlook.helps,
                "outlook": outlook.text,
            }

    def answer(self, turn: int, word: str) -> None:
        """Save the answer to the pair of this turn, and only then choose the next."""
        with self._lock, quietly():
            if turn != self._turn or self._shown is None or self._is_over:
                raise OutOfTurn
            a, b = self._shown
            self.journal.save([*self.journal.lines, (self.cards.ids[a], self.cards.ids[b], word)])
            self._own = np.vstack([self._own, [a, b, ANSWERS[word]]])
            self._turn += 1
            self._tell()
            self._shown = self._choose()
            self._keep_learning()

    def undo(self, turn: int) -> None:
        """Take the file's last answer back, and show its pair again."""
        with self._lock, quietly():
            if turn != self._turn or not len(self._own) or self._is_over:
                raise OutOfTurn
            self.journal.save(self.journal.lines[:-1])
            a, b, _ = self._own[-1].tolist()
            self._own, self._shown = self._own[:-1], (a, b)
            self._turn += 1
            self._tell()

    def _tell(self) -> None:
        n_rows, earlier, own = self.advisor.n_rows, self._earlier, self._own
        answered = pair_keys(own[own[:, 2] >= 0, :2], n_rows)
        again = np.isin(pair_keys(earlier[:, :2], n_rows), answered)
        every = np.vstack([earlier[~again], own])
        ends, said = every[:, :2], every[:, 2]
        self.advisor.tell(unchecked_pairs(ends[said == 1], ends[said == 0], n_rows), ends[said < 0])

    def _choose(self) -> tuple[int, int] | None:
        return next(((a, b) for a, b in self.advisor.next_pairs(1).tolist()), None)

    def _keep_learning(self) -> None:
        if self._turn - self._learned_at >= _ROUND and not self._learner.is_alive():
            self._learned_at = self._turn
            self._learner = threading.Thread(target=quietly()(self.advisor.learn), daemon=True)
            self._learner.start()
