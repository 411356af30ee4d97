"""Saying whether a run has improved on the weights that it started from."""

from uvos_jax.scoring import Report


def verdict(start_score: float, report: Report) -> str:
    """Compares J&F as it is printed, to a tenth of a point."""
    before, after = round(100 * start_score, 1), round(100 * report.mean["jf"], 1)
    masks = sum(len(sequence["names"]) for sequence in report.frames.values())
    scored = f"{report.dataset} ({masks} mask{'s' * (masks != 1)})"
    change = f"J&F went from {before:.1f} to {after:.1f} on {scored}"
    if after > before:
        return f"The result is better: {change}."
    outcome = "WORSE" if after < before else "no better"
    return f"The result is {outcome}: {change}. Keep using the weights that you started from."
