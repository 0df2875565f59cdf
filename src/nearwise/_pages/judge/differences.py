"""Marking where two cells differ, as a reader would: by words, and by letters in a misspelt one."""

import re
from itertools import groupby

from rapidfuzz import fuzz, process
from rapidfuzz.distance import Levenshtein

from nearwise._columns.parsing.text import fold

Pieces = list[tuple[str, bool]]  # a cell's text in order, and whether each piece is marked

_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"[-+−]?\d*[.,]?\d+([eE][-+]?\d+)?")
_MISSPELT = 70  # how alike two words must be, of 100


def mark(first: str, second: str, *, are_quantities: bool = False) -> tuple[Pieces, Pieces]:
    """Both cells in pieces. Case does not count, nor does a gap. Quantities differ as a whole."""
    if not first or not second or fold(first) == fold(second):
        return _pieces(first, set()), _pieces(second, set())
    marked = _unshared(first, second), _unshared(second, first)
    if are_quantities:
        marked = set(range(len(first))), set(range(len(second)))
    elif not any(marked) or (_NUMBER.fullmatch(first) and _NUMBER.fullmatch(second)):
        marked = _letters(first, second), _letters(second, first)
    return _pieces(first, marked[0]), _pieces(second, marked[1])


def _unshared(text: str, other: str) -> set[int]:
    """The places of the words that the other text lacks, wherever they stand in it."""
    ours, theirs = ({word.lower() for word in _WORD.findall(own)} for own in (text, other))
    spare, places = sorted(theirs - ours), set[int]()
    for found in _WORD.finditer(text):
        if (word := found[0].lower()) not in theirs:
            twin = process.extractOne(word, spare, scorer=fuzz.ratio, score_cutoff=_MISSPELT)
            letters = _letters(found[0], twin[0]) if twin else range(len(found[0]))
            places.update(found.start() + at for at in letters)
    return places


def _letters(text: str, other: str) -> set[int]:
    edits = Levenshtein.editops(*([letter.lower()[0] for letter in own] for own in (text, other)))
    return {edit.src_pos for edit in edits if edit.tag != "insert"}


def _pieces(text: str, marked: set[int]) -> Pieces:
    runs = groupby(enumerate(text), lambda item: item[0] in marked)
    return [("".join(letter for _, letter in run), is_marked) for is_marked, run in runs]
