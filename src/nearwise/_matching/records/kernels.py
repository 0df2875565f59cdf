"""The compiled loops of matching. They lie in one file, which keeps Numba's cache in step."""

from functools import partial
from typing import Any

import numpy as np

from nearwise._utils.compiled import inner, jit
from nearwise._utils.types import Array

# The levels of agreement: the same letters; the same words, nicknames counting; one typing error;
# all of one cell's words in the other; an initial; the value in another column; two typing errors;
# most words; numbers that are close; some words; nothing; and a gap on either side.
EQUAL, VARIANT, SLIP, CONTAINED, INITIAL, ELSEWHERE, SLIPS, OVERLAP, CLOSE, TOUCH = range(10)
DIFFERENT, GAP = 10, 11

_MOST_WORDS = 40  # of a cell
_MOST_SPELLED = 64  # pairs of two cells' words, beyond which words must agree exactly
_MOST_PAIRS, _MOST_WORK = 32, 1500  # of two groups' rows, and of their words in one field
_BY_INITIAL, _BY_CLOSENESS = 0.07, 0.03  # the probabilities of agreeing so by coincidence
_SLIP_ODDS = 0.1  # at most, that a slip runs through a whole group
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@jit
def split_words(characters: Array) -> tuple[Array, Array, Array, Array, Array]:
    """From the bytes of texts that each end in a line feed: their letters and digits, where each
    word starts in those, each text's first word, and a key for each word and each text.

    Leading zeros add nothing to a key, so 007 is 7.
    """
    n_values = (characters == 10).sum()
    letters, starts = np.empty(len(characters), np.uint8), np.zeros(len(characters) + 1, np.int32)
    words, keys = np.empty(len(characters), np.uint64), np.empty(n_values, np.uint64)
    first = np.zeros(n_values + 1, np.int32)
    n_letters = n_words = value = 0
    word = whole = np.uint64(0)
    for character in characters:
        if character >= 48:
            letters[n_letters], n_letters = character, n_letters + 1
            word = (word + np.uint64(character - 48)) * _FACTOR
            whole = (whole + np.uint64(character - 48)) * _FACTOR
        elif n_letters > starts[n_words]:
            words[n_words], starts[n_words + 1], word = word, n_letters, np.uint64(0)
            n_words += 1
        if character == 10:
            keys[value], first[value + 1], whole = whole, n_words, np.uint64(0)
            value += 1
    return letters[:n_letters], starts[: n_words + 1].copy(), first, words[:n_words].copy(), keys


@inner
def _swapped(text: Array, a: int, a_end: int, b: int, b_end: int) -> bool:
    return a + 1 < a_end and b + 1 < b_end and text[a] == text[b + 1] and text[a + 1] == text[b]


@inner
def _edits(text: Array, a: int, a_end: int, b: int, b_end: int) -> int:
    """The edit distance of two stretches of text, a swap of neighbours being one edit; up to 3."""
    if abs(a_end - a - b_end + b) > 2:
        return 3
    while a < a_end and b < b_end and text[a] == text[b]:
        a, b = a + 1, b + 1
    while a < a_end and b < b_end and text[a_end - 1] == text[b_end - 1]:
        a_end, b_end = a_end - 1, b_end - 1
    longer, swaps = max(a_end - a, b_end - b), _swapped(text, a, a_end, b, b_end)
    if longer <= 2:
        return 1 if swaps else longer
    for edit in range(3 + swaps):  # one edit is at the start, so another must be at the end
        i, j = a + (1, 0, 1, 2)[edit], b + (0, 1, 1, 2)[edit]
        while i < a_end and j < b_end and text[i] == text[j]:
            i, j = i + 1, j + 1
        rest = max(a_end - i, b_end - j)
        if i <= a_end and j <= b_end and rest <= 1 + _swapped(text, i, a_end, j, b_end):
            return 2
    return 3


@inner
def _abbreviates(text: Array, a: int, a_end: int, b: int, b_end: int) -> bool:
    """Whether one word is the start of the other. A number abbreviates nothing."""
    while a < a_end and b < b_end and text[a] == text[b] and text[a] > 57:
        a, b = a + 1, b + 1
    return a == a_end or b == b_end


@inner
def _by_words(
    text: Array, starts: Array, words: Array, shares: Array, a: int, n_a: int, b: int, n_b: int
) -> tuple[int, float]:
    """The level of the ``n_a`` words from ``a`` among the others, and its probability."""
    n_found = n_shared = 0
    rarest = second = 1.0
    for i in range(a, a + n_a):
        found = 1.0
        for j in range(b, b + n_b):
            share = max(shares[i], shares[j])
            if words[i] == words[j]:
                found = share
                break
            if n_a * n_b <= _MOST_SPELLED:
                ends = starts[i], starts[i + 1], starts[j], starts[j + 1]
                shorter = min(ends[1] - ends[0], ends[3] - ends[2])
                may = n_a == n_b or shorter in (1, ends[1] - ends[0])  # Xiaoli is not Xiao Yu
                if may and _abbreviates(text, ends[0], ends[1], ends[2], ends[3]):
                    found = _BY_INITIAL if shorter == 1 else min(20 * share, 0.9)
                elif shorter > 3 and _edits(text, ends[0], ends[1], ends[2], ends[3]) == 1:
                    found = 3 * share
        n_found, n_shared = n_found + (found < 1), n_shared + (found < 1 and found != _BY_INITIAL)
        rarest, second = min(rarest, found), min(second, max(rarest, found))
    if n_found == n_a:
        level = INITIAL if not n_shared else VARIANT if n_a == n_b else CONTAINED
    else:
        level = DIFFERENT if not n_shared else OVERLAP if 2 * n_found > n_a else TOUCH
    return level, rarest * second**0.5 if level < OVERLAP else rarest


@inner
def _moved(codes: Array, keys: Array, one: int, two: int, field: int) -> Any:
    """One row's value of a field, as the other row has it in another field, or -1.

    Half a swap would show in both fields, so it counts in the later one alone.
    """
    for other in range(codes.shape[1]):
        a, b = codes[one, other], codes[two, other]
        there = b >= 0 and keys[b] == keys[codes[one, field]]
        back = a >= 0 and keys[a] == keys[codes[two, field]]
        if (there and back) or ((there or back) and (other < field or min(a, b) < 0)):
            return np.int64(b if there else a)
    return -1


@inner
def _level(cells: Any, rarity: Any, field: int, a: int, b: int) -> tuple[int, float, int]:
    """Of two values: their level, the probability of such a coincidence, and the work it took."""
    (_, text, at, first, words, keys, numbers, reach), (values, shares) = cells, rarity
    share = float(max(values[a], values[b]))
    gap = abs(numbers[a] - numbers[b]) if reach[field] else np.nan
    if keys[a] == keys[b] and not gap > 0:
        return EQUAL, share, 0
    if first[a + 1] - first[a] > first[b + 1] - first[b]:
        a, b = b, a
    ends = at[first[a]], at[first[a + 1]], at[first[b]], at[first[b + 1]]
    edits = _edits(text, ends[0], ends[1], ends[2], ends[3])
    longer = max(ends[1] - ends[0], ends[3] - ends[2])
    if edits <= 1 and longer > (1 if reach[field] else 2):
        return SLIP, share, 0
    n_a, n_b = min(first[a + 1] - first[a], _MOST_WORDS), min(first[b + 1] - first[b], _MOST_WORDS)
    level, by_words = _by_words(text, at, words, shares, first[a], n_a, first[b], n_b)
    if level > SLIPS and edits == 2 and longer > 4:
        level, by_words = SLIPS, 0.0
    if level > CLOSE and gap <= reach[field]:
        level, by_words = CLOSE, _BY_CLOSENESS
    return level, max(share, by_words), n_a * n_b * (8 if n_a * n_b <= _MOST_SPELLED else 1)


@partial(jit, _nrt=False)  # counting references to the arrays would take half the time
def compare_groups(
    cells: Any, rarity: Any, odds: Array, tempered: bool, sets: Any, groups: Array, out: Any
) -> None:
    """For pairs of groups of rows and each field: the best level that their cells reach, and the
    mean over those cells of ``odds[field, level]`` over the probability of a coincidence.

    If ``tempered``, faint likeness counts half, since neighbours and branches have it too; and a
    difference counts more between groups, since it is then no slip of one row.
    """
    codes, keys, values, (starts, rows), (levels, ratios) = cells[0], cells[5], rarity[0], sets, out
    for pair in range(len(groups)):
        own, other = starts[groups[pair, 0]], starts[groups[pair, 1]]
        n_own, n_other = starts[groups[pair, 0] + 1] - own, starts[groups[pair, 1] + 1] - other
        count, firmness = min(n_own * n_other, _MOST_PAIRS), np.log(min(n_own, n_other, 3)) / 2
        for field in range(len(odds)):
            total, ratio, n_known, work, last = 0.0, 0.0, 0, 0, (-1, -1)
            for turn in range(count):
                one = rows[own + (turn * n_own // count if turn else 0)]
                two = rows[other + (turn % n_other if turn else 0)]
                a, b = codes[one, field] + 0, codes[two, field] + 0  # widened, as ``last`` is
                if a < 0 or b < 0 or one == two or work > _MOST_WORK:
                    continue
                if (a, b) != last:
                    level, share, cost = _level(cells, rarity, field, a, b)
                    moved = _moved(codes, keys, one, two, field) if level == DIFFERENT else -1
                    if moved >= 0:
                        level, share = ELSEWHERE, max(values[moved], values[a], values[b])
                    ratio, last, work = odds[field, level] / share, (a, b), work + cost
                    if level >= SLIP and tempered and firmness:
                        ratio *= min(odds[field, level], _SLIP_ODDS) ** firmness
                    if level >= SLIPS and tempered:
                        ratio = min(ratio, np.sqrt(ratio))
                    levels[pair, field] = min(level, levels[pair, field])
                total, n_known = total + ratio, n_known + 1
            ratios[pair, field] = total / n_known if n_known else 1.0


@jit
def most_shared(asked: Any, index: Any, own: Array, sides: Array, window: int, count: int) -> Any:
    """For each query, the ``count`` holders that share most of its keys by rarity, or -1; and
    their scores. Of a key's holders it sees those around itself, ``own``, and skips its own side.
    """
    (key_starts, keys), (starts, holders, holder_sides, lengths) = asked, index
    totals, seen = np.zeros(len(lengths), np.float32), np.empty(len(lengths) + 1, np.int32)
    found, scores = (
        np.full((len(own), count), -1, np.int32),
        np.zeros((len(own), count), np.float32),
    )
    for query in range(len(own)):
        n_seen = 0
        for is_common in (False, True):  # a common key helps only a row that has few others
            if is_common and n_seen > 2 * count:
                break
            for key in keys[key_starts[query] : key_starts[query + 1]]:
                start, stop = starts[key], starts[key + 1]
                if (stop - start > 8 * window) != is_common:
                    continue
                weight = np.log((len(lengths) + 2) / (stop - start)) ** 2
                if stop - start > window:
                    middle = start + np.searchsorted(holders[start:stop], own[query])
                    start = max(start, min(middle - window // 8, stop - window // 4))
                    stop = start + window // 4
                for holder in holders[start:stop]:
                    seen[n_seen] = holder
                    n_seen += not totals[holder]
                    totals[holder] += weight
        best = scores[query]
        for holder in seen[:n_seen]:
            score, place, totals[holder] = totals[holder] / lengths[holder], count - 1, 0
            if score > best[-1] and holder != own[query] and holder_sides[holder] != sides[query]:
                while place and score > best[place - 1]:
                    best[place], found[query, place] = best[place - 1], found[query, place - 1]
                    place -= 1
                best[place], found[query, place] = score, holder
    return found, scores
