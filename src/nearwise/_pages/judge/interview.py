"""The turns of a judging: show a pair, save its answer, and choose the next."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from nearwise._io.judgements import Answers, meaning_of, read_answers
from nearwise._matching.advice import FEWEST_ANSWERS, FEWEST_OF_A_KIND, Advisor, Outlook
from nearwise._pages.judge.cards import Cards
from nearwise._pages.judge.journal import Journal, Line
from nearwise._supervision.pairs import pair_keys, unchecked_pairs
from nearwise._utils.messages import quietly

ANSWERS = {"yes": 1, "no": 0, "unsure": -1}
_WORDS = {code: word for word, code in ANSWERS.items()}
_ROUND = 10  # answers, after which the slow part of learning is done again

Pair = tuple[int, int]


class OutOfTurn(Exception):
    """An answer to a pair that is no longer shown, as from a second tab."""


class Interview:
    """Its public methods may be called from several threads. It keeps learning until closed."""

    def __init__(
        self, advisor: Advisor, cards: Cards, journal: Journal, earlier: Answers | None = None
    ) -> None:
        """``earlier`` answers count, and stay put. Blank lines of either are asked first."""
        self.advisor, self.cards, self.journal = advisor, cards, journal
        self._ends: list[Pair] = []  # of each of the journal's lines
        if journal.lines:
            found = read_answers([journal.path], cards.ids, source=cards.source).asked
            self._ends = [(a, b) for a, b in found.tolist()]
        words = enumerate(line["similar"] for line in journal.lines)  # R writes a blank as NA
        self._answered = [at for at, word in words if word and meaning_of(word) is not None]
        self._earlier, self._waiting = np.empty((0, 3), np.intp), list[Pair]()
        if earlier is not None:
            parts = earlier.pairs.similar, earlier.pairs.dissimilar, earlier.asked
            codes = np.repeat(list(_WORDS), [len(ends) for ends in parts])
            self._earlier = np.column_stack([np.vstack(parts), codes])
            self._waiting += [(a, b) for a, b in earlier.blank.tolist()]
        self._lock, self._is_over = threading.Lock(), False
        self._turn, self._learner = 0, threading.Thread()
        self._tell()
        self._learn()
        self._shown = self._choose()

    def close(self) -> None:
        """Take no more answers, and wait for any learning to end."""
        with self._lock:  # an answer that is being written is finished first
            self._is_over = True
        if self._learner.is_alive():
            self._learner.join()

    def state(self, back: int | None = None) -> dict[str, Any]:
        """All that the page shows: of the next pair, or of the answer at position ``back``."""
        with self._lock:
            back = back if back in range(len(self._answered)) else None
            shown = self._shown if back is None else self._ends[self._answered[back]]
            lines, said = [self.journal.lines[at] for at in self._answered], self._said()
            self._keep_learning()
            return {
                "turn": self._turn,
                "file": self.journal.path.name,
                "back": back,
                "pair": shown and self.cards.pair(*shown),
                "answers": [
                    {"ids": [own["a"], own["b"]], "answer": word, "note": own.get("note", "")}
                    for own, word in zip(lines, said, strict=True)
                ],
                "counts": {word: said.count(word) for word in ANSWERS},
            } | self._advice()

    def answer(self, turn: int, word: str, note: str = "", back: int | None = None) -> None:
        """Save the answer to the pair of this turn, or change the answer at position ``back``."""
        with self._turning(turn):
            lines, ends = list(self.journal.lines), list(self._ends)
            if back is not None and back in range(len(self._answered)):
                at = self._answered[back]
            elif back is None and self._shown is not None:
                if self._shown not in ends:
                    ends.append(self._shown)
                    lines.append(self._new_line(*self._shown))
                at = ends.index(self._shown)
            else:
                raise OutOfTurn
            lines[at] = lines[at] | {"similar": word}
            if note.strip() or "note" in lines[at]:
                lines[at]["note"] = note.strip()
            self.journal.save(lines)
            self._ends = ends
            self._answered += [at] * (back is None)
            self._tell()
            if back is None:
                self._shown = self._choose()

    def undo(self, turn: int) -> None:
        """Take the last answer back, and show its pair again."""
        with self._turning(turn):
            if not self._answered:
                raise OutOfTurn
            lines, at = list(self.journal.lines), self._answered[-1]
            pair, lines[at] = self._ends[at], lines[at] | {"similar": ""}
            filled = {name for name, cell in lines[at].items() if cell}
            if at == len(lines) - 1 and filled <= {"note", *self._new_line(*pair)}:
                del lines[at]  # it holds nothing that somebody else wrote
            self.journal.save(lines)
            self._answered.pop()
            self._shown, self._ends = pair, self._ends[: len(lines)]
            self._tell()

    @contextmanager
    def _turning(self, turn: int) -> Iterator[None]:
        with self._lock, quietly():
            if self._is_over:
                raise ValueError("nearwise judge has been stopped. Start it again to go on.")
            if turn != self._turn:
                raise OutOfTurn
            yield
            self._turn += 1

    def _new_line(self, a: int, b: int) -> Line:
        ids, source = self.cards.ids, self.cards.source
        tables = {} if source is None else {"table (a)": source[a], "table (b)": source[b]}
        return {"a": ids[a], "b": ids[b], "similar": ""} | tables

    def _said(self) -> list[str]:
        words = (self.journal.lines[at]["similar"] for at in self._answered)
        return [_WORDS[meaning_of(word) or 0] for word in words]

    def _tell(self) -> None:
        n_rows, earlier = self.advisor.n_rows, self._earlier
        each = zip(self._answered, self._said(), strict=True)
        own = np.array([(*self._ends[at], ANSWERS[word]) for at, word in each], int).reshape(-1, 3)
        answered = pair_keys(own[own[:, 2] >= 0, :2], n_rows)
        again = np.isin(pair_keys(earlier[:, :2], n_rows), answered)
        every = np.vstack([earlier[~again], own])
        ends, said = every[:, :2], every[:, 2]
        self.advisor.tell(unchecked_pairs(ends[said == 1], ends[said == 0], n_rows), ends[said < 0])

    def _choose(self) -> Pair | None:
        done = {frozenset(self._ends[at]) for at in self._answered}
        listed = dict.fromkeys(self._ends + self._waiting)
        self._waiting = [pair for pair in listed if frozenset(pair) not in done]
        return next(((a, b) for a, b in self._waiting or self.advisor.next_pairs(1).tolist()), None)

    def _advice(self) -> dict[str, Any]:
        """Whether to go on, and why. ``progress`` is towards the first test, and then None."""
        pairs, (_, tested, outlook) = self.advisor.pairs, self._learned
        counts, progress = np.array([len(pairs.similar), len(pairs.dissimilar)]), None
        n_tested, few = len(tested.similar) + len(tested.dissimilar), self.advisor.too_few(pairs)
        if self._shown is None:
            outlook = Outlook(False, "No pair is left to judge.")
        elif self._waiting:
            outlook = Outlook(True, f"Pairs left on the sheet: {len(self._waiting):,}.")
        elif few and (outlook.helps or counts.sum() < n_tested):
            lacking = np.maximum(FEWEST_OF_A_KIND - counts, 0).sum()
            progress = min(counts.sum(), FEWEST_ANSWERS - lacking) / FEWEST_ANSWERS
            outlook = few
        elif outlook.helps and self.advisor.too_few(tested):
            outlook = Outlook(True, "There are now enough answers to test whether more would help.")
        else:
            outlook = Outlook(outlook.helps, f"Tested on {n_tested:,} answers. {outlook.text}")
        return {"progress": progress, "helps": outlook.helps, "outlook": outlook.text}

    def _learn(self) -> None:
        turn, pairs = self._turn, self.advisor.pairs
        with quietly():
            self.advisor.learn()
        self._learned = turn, pairs, self.advisor.outlook

    def _keep_learning(self) -> None:
        (turn, tested, _), too_few = self._learned, self.advisor.too_few
        is_first_test = too_few(tested) and not too_few(self.advisor.pairs)
        is_due = is_first_test or self._turn - turn >= _ROUND
        if is_due and not self._is_over and not self._learner.is_alive():
            self._learner = threading.Thread(target=self._learn, daemon=True)
            self._learner.start()
