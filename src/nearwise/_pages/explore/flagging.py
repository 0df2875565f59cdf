"""Who is flagged, caught and missed at a threshold."""

import pandas as pd

from nearwise._report.blocks import Block, Cell, Grid, Text


def flagging(
    judged: pd.DataFrame, threshold: float, what: str, *, is_share: bool
) -> tuple[list[Block], dict[str, pd.DataFrame]]:
    """The counts in words and as a table, and the rows of each kind.

    ``judged`` has a score and a truth. A true number counts as an event from the threshold on.
    """
    rows = judged.dropna(subset="score").sort_values("score", ascending=False, kind="stable")
    flagged, happened = rows.score >= threshold, rows.truth >= (1 if is_share else threshold)
    spared, unknown = rows.truth.notna() & ~happened, rows.truth.isna()
    kinds = {
        "missed": rows[happened & ~flagged][::-1],
        "caught": rows[happened & flagged],
        "flagged in vain": rows[spared & flagged],
    }
    missed, caught, in_vain = map(len, kinds.values())
    least = f"{100 * threshold:g}%" if is_share else f"{threshold:,g}"
    what += "" if is_share else f" of {least} or more"
    text = (
        f"At {least} or more, {flagged.sum():,} of {len(rows):,} are flagged. Of the "
        f"{caught + missed:,} with {what}, {caught:,} are caught and {missed:,} are missed."
    )
    counts: list[list[Cell]] = [
        ["flagged", (f"{caught:,}", "caught"), (f"{in_vain:,}", "in vain")],
        ["not flagged", (f"{missed:,}", "missed"), f"{(spared & ~flagged).sum():,}"],
    ]
    head: list[Cell] = ["", f"with {what}", "without"]
    if unknown.any():
        head.append("lost before then")
        for line, among in zip(counts, (flagged, ~flagged), strict=True):
            line.append(f"{(unknown & among).sum():,}")
    blocks: list[Block] = [Text(text, "lead"), Grid(head, counts)]
    return blocks, {kind: own for kind, own in kinds.items() if len(own)}
