"""Made-up people's names and addresses, as several clerks would have typed them.

People live in households, which share an address and mostly a surname and a telephone. Some are
twins, and some bear a parent's first name. A quarter of them are entered again, up to five times,
with typing errors, nicknames, initials, swapped fields, gaps, and now and then a new address.
"""

import random

import numpy as np
import pandas as pd

# A name, and after each slash one of its nicknames.
FIRST = [
    "james/jim/jimmy",
    "mary/molly",
    "robert/bob/rob",
    "patricia/pat/trish",
    "john/jack",
    "jennifer/jen/jenny",
    "michael/mike",
    "linda",
    "david/dave",
    "elizabeth/liz/beth",
    "william/bill/will",
    "barbara/barb",
    "richard/rick/dick",
    "susan/sue",
    "joseph/joe",
    "jessica/jess",
    "thomas/tom",
    "sarah/sally",
    "christopher/chris",
    "karen",
    "charles/chuck",
    "lisa",
    "daniel/dan",
    "nancy",
    "matthew/matt",
    "maria",
    "anthony/tony",
    "sandra/sandy",
    "mark",
    "margaret/peggy/meg",
    "donald/don",
    "ashley",
    "steven/steve",
    "kimberly/kim",
    "andrew/andy",
    "emily",
    "paul",
    "donna",
    "joshua/josh",
    "michelle",
    "kenneth/ken",
    "carol",
    "kevin",
    "amanda/mandy",
    "brian",
    "melissa",
    "timothy/tim",
    "deborah/debbie",
    "ronald/ron",
    "stephanie/steph",
    "george",
    "rebecca/becky",
    "jason",
    "sharon",
    "edward/ed/ted",
    "laura",
    "jeffrey/jeff",
    "cynthia/cindy",
    "ryan",
    "dorothy/dot",
    "jacob/jake",
    "amy",
    "nicholas/nick",
    "kathleen/kathy",
    "gary",
    "angela/angie",
    "eric",
    "emma",
    "jose/pepe",
    "anna/annie",
    "juan",
    "mohammed/mo",
    "fatima",
    "wei",
    "priya",
    "carlos",
    "sofia",
    "luis",
    "olga",
    "ahmed",
    "mei",
    "francisco/paco",
    "aisha",
    "raj",
    "yuki",
    "benjamin/ben",
    "katherine/kate",
    "samuel/sam",
    "victoria/vicky",
    "alexander/alex",
    "christine/tina",
]
LAST = [
    "smith",
    "johnson",
    "williams",
    "brown",
    "jones",
    "garcia",
    "miller",
    "davis",
    "rodriguez",
    "martinez",
    "hernandez",
    "lopez",
    "wilson",
    "anderson",
    "thomas",
    "taylor",
    "moore",
    "jackson",
    "martin",
    "lee",
    "perez",
    "thompson",
    "white",
    "harris",
    "sanchez",
    "clark",
    "lewis",
    "robinson",
    "walker",
    "young",
    "allen",
    "king",
    "wright",
    "scott",
    "nguyen",
    "hill",
    "green",
    "adams",
    "nelson",
    "baker",
    "hall",
    "campbell",
    "mitchell",
    "carter",
    "roberts",
    "kim",
    "patel",
    "chen",
    "o'brien",
    "murphy",
    "cohen",
    "singh",
    "wang",
    "müller",
]
STREETS = [
    "main",
    "oak",
    "park",
    "maple",
    "cedar",
    "elm",
    "pine",
    "lake",
    "hill",
    "washington",
    "church",
    "high",
    "mill",
    "river",
    "spring",
    "first",
    "second",
    "third",
    "market",
    "north",
    "south",
    "station",
    "forest",
    "sunset",
    "lincoln",
    "meadow",
    "ridge",
    "walnut",
]
WAYS = {"street": "st", "avenue": "ave", "road": "rd", "drive": "dr", "lane": "ln", "court": "ct"}
_ONSETS = [
    "b",
    "br",
    "c",
    "ch",
    "d",
    "f",
    "g",
    "gr",
    "h",
    "j",
    "k",
    "l",
    "m",
    "n",
    "p",
    "r",
    "s",
    "sh",
    "st",
    "t",
    "tr",
    "v",
    "w",
    "z",
]
_RIMES = [
    "a",
    "al",
    "an",
    "ar",
    "as",
    "e",
    "el",
    "en",
    "er",
    "i",
    "il",
    "in",
    "is",
    "o",
    "ol",
    "on",
    "or",
    "ow",
    "u",
    "un",
    "ur",
]
_KEYS = ("1234567890", "qwertyuiop", "asdfghjkl", "zxcvbnm")
_BESIDE = {
    key: row[max(0, at - 1) : at] + row[at + 1 : at + 2]
    for row in _KEYS
    for at, key in enumerate(row)
}
COLUMNS = ["first", "last", "street", "city", "zip", "born", "phone"]


def make_people(n_rows, seed=0, noise=1.0):
    """A frame of text in a random order, and each row's person. ``noise`` scales the errors."""
    rng, dice = np.random.default_rng(seed), random.Random(seed)
    people = _people(n_rows, rng)
    copies = np.where(rng.random(n_rows) < 0.25, 1 + np.minimum(rng.geometric(0.6, n_rows), 5), 1)
    person = np.repeat(np.arange(n_rows), copies)[:n_rows]
    again = np.append(False, np.diff(person) == 0)
    others = people[rng.integers(n_rows, size=n_rows)]
    rows = [
        _typed(list(true), other, noise * (1 if repeat else 0.25), dice)
        for true, other, repeat in zip(people[person], others, again, strict=True)
    ]
    order = rng.permutation(n_rows)
    return pd.DataFrame(rows, columns=COLUMNS).iloc[order].reset_index(drop=True), person[order]


def _drawn(common, n_made, endings, count, rng, flatness):
    """Words whose frequencies fall with their rank: the common ones, then made-up ones."""
    parts = [rng.choice(part, n_made) for part in (_ONSETS, _RIMES, _ONSETS, _RIMES, endings)]
    words = np.array([*common, *map("".join, zip(*parts, strict=True))], dtype=object)
    odds = 1 / (np.arange(len(words)) + flatness)
    return words[rng.choice(len(words), count, p=odds / odds.sum())]


def _people(count, rng):
    """The true fields of each person: (count, 7)."""
    home = np.repeat(np.arange(count), rng.choice([1, 2, 3, 4], count, p=[0.55, 0.25, 0.12, 0.08]))
    home = home[:count]
    follows = np.append(False, np.diff(home) == 0)
    first = _drawn(FIRST, 3000, ["", "a", "o", "ie"], count, rng, 5)
    last = _drawn(LAST, 80_000, ["", "", "son", "man", "ez", "ski", "ton"], 2 * count, rng, 12)
    last = np.where(rng.random(count) < 0.85, last[home], last[count:])
    names = _drawn(STREETS, max(200, count // 50), ["", "wood", "dale"], count, rng, 10)
    numbers = np.exp(rng.uniform(0, 9, count)).astype(int)
    flats = np.where(rng.random(count) < 0.2, rng.integers(1, 30, count), 0)
    ways = rng.choice(list(WAYS), count)
    street = np.array(
        [
            f"{number} {name} {way}" + f" apt {flat}" * bool(flat)
            for number, name, way, flat in zip(numbers, names, ways, flats, strict=True)
        ],
        dtype=object,
    )
    towns = _drawn([], max(20, count // 500), ["ville", "ton", "field", " city"], count, rng, 3)
    town = pd.factorize(towns)[0]
    zips = [f"{code:05}" for code in (7919 * town + rng.integers(6, size=count)) % 100_000]
    born = np.datetime64("1935-01-01") + rng.integers(70 * 365, size=count)
    twins, juniors = (np.flatnonzero(follows & (rng.random(count) < 0.02)) for _ in range(2))
    born[twins], first[juniors] = born[twins - 1], first[juniors - 1]
    lines = rng.integers(2_000_000, 10_000_000, 2 * count)
    line = np.where(rng.random(count) < 0.5, lines[home], lines[count:])
    phone = [f"{200 + at % 700}{own}" for at, own in zip(town[home], line, strict=True)]
    fields = [first, last, street[home], towns[home], np.array(zips)[home], born.astype(str), phone]
    return np.column_stack([np.array(field, dtype=object) for field in fields])


def _typed(row, other, noise, dice):
    """One entry of a person. A new surname, address or telephone is taken from ``other``."""

    def happens(chance):
        return dice.random() < chance * noise

    row[0], *nicknames = row[0].split("/")
    if nicknames and happens(0.25):
        row[0] = dice.choice(nicknames)
    elif happens(0.03):
        row[0] = row[0][0] + "."
    for chance, moved in ((0.02, [1]), (0.06, [2, 3, 4]), (0.1, [6])):
        if happens(chance):
            for at in moved:
                row[at] = other[at]
    if dice.random() < 0.4:
        row[2] = " ".join(WAYS.get(word, word) for word in row[2].split())
    if happens(0.3):
        row[2] = row[2].partition(" apt ")[0]
    if happens(0.03):
        row[5] = row[5][:4] + row[5][7:] + row[5][4:7]
    for at, chance in enumerate((0.12, 0.15, 0.2, 0.08, 0.05, 0.05, 0.05)):
        if happens(chance):
            row[at] = _mistyped(row[at], dice)
    if happens(0.04):
        row[0], row[1] = row[1], row[0]
    if dice.random() < 0.5:
        row[6] = f"({row[6][:3]}) {row[6][3:6]}-{row[6][6:]}"
    case = str.upper if dice.random() < 0.15 else str.title
    gaps = (0.01, 0.01, 0.03, 0.04, 0.08, 0.08, 0.25)
    return [None if happens(gap) else case(cell) for cell, gap in zip(row, gaps, strict=True)]


def _mistyped(text, dice):
    """A key is missed, struck twice, taken for its neighbour, or struck out of turn."""
    at = dice.randrange(len(text))
    key, rest = text[at], text[at + 1 :]
    slips = (
        rest,
        key + key + rest,
        dice.choice(_BESIDE.get(key, key)) + rest,
        rest[:1] + key + rest[1:],
    )
    return text[:at] + dice.choice(slips)
