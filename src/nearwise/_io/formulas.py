"""Keeping text from becoming a formula when a spreadsheet opens a CSV file, and undoing that."""

import re

import pyarrow.compute as pc

from nearwise._columns.parsing.text import Text

# Text that starts with the guard itself gets one more, so that reading takes off just ours.
_RISKY = r"'*(?:\s*[=+\-@＝＋－＠][\s\S]|[\t\r])"
_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$|^-inf$"


def guard(text: Text) -> Text:
    """An apostrophe before each cell that a spreadsheet would compute. Numbers need none."""
    risky = pc.match_substring_regex(text, f"^{_RISKY}")
    if not risky.true_count:
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguard(text: Text) -> Text:
    """Cells without that apostrophe, and without the ="007" that keeps zeros from Excel."""
    if pc.starts_with(text, '="').true_count:
        text = pc.replace_substring_regex(text, r'^="([^"]*)"$', r"\1")
    if pc.starts_with(text, "'").true_count:
        text = pc.replace_substring_regex(text, f"^'({_RISKY})", r"\1")
    return text


def unguard_name(name: str) -> str:
    """A column's name without the apostrophe."""
    return name[1:] if re.match(f"'{_RISKY}", name) else name
