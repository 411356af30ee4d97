"""The papers' figures in percent (row -> data set -> measure), and the data sets' full sizes."""

Figures = dict[str, dict[str, float]]

SEQUENCES = {
    "davis16:train": 30,
    "davis16:val": 20,
    "davis17:train": 60,
    "davis17:val": 30,
    "davsod:Easy-35": 35,
    "duts:TE": 5019,
    "duts:TR": 10553,
    "fbms:Testset": 30,
    "fbms:Trainingset": 29,
    "segtrack:all": 14,
    "visal": 17,
}
# Without each sequence's first and last, which may go unscored.
INNER_FRAMES = {"davis16:train": 2079 - 2 * 30, "davis16:val": 1376 - 2 * 20}


def _row(j: float, f: float, fbms_j: float | None = None) -> Figures:
    davis = {"davis16": {"jf": (j + f) / 2, "j": j, "f": f}}
    return davis if fbms_j is None else davis | {"fbms": {"j": fbms_j}}


PUBLISHED: dict[str, Figures] = {
    # The transformer paper's Tables 1 and 2.
    "mixed": {
        "davis16": {"jf": 86.4, "j": 86.1, "f": 86.7, "s": 93.7, "max_f": 92.9, "mae": 1.0},
        "fbms": {"j": 84.0, "s": 91.6, "max_f": 92.2, "mae": 2.6},
        "davsod": {"s": 79.0, "max_f": 69.8, "mae": 6.9},
        "visal": {"s": 95.3, "max_f": 95.4, "mae": 1.3},
    },
    # Its Table 3: D is depth, M mixed attention and L the local/non-local block.
    "mixed:none": _row(80.7, 80.6, 78.2),
    "mixed:D": _row(82.6, 82.2, 80.8),
    "mixed:M": _row(83.2, 83.8, 81.4),
    "mixed:L": _row(81.3, 81.5, 79.8),
    "mixed:DM": _row(84.6, 84.8, 82.6),
    "mixed:DL": _row(83.6, 84.0, 81.2),
    "mixed:ML": _row(84.2, 84.6, 82.0),
    # The motion paper's Tables 2 and 3.
    "motion": {
        "davis16": {"jf": 83.6, "j": 83.7, "f": 83.4, "max_f": 92.4, "mae": 1.4},
        "fbms": {"j": 75.9, "max_f": 84.2, "mae": 5.9},
        "visal": {"max_f": 92.1, "mae": 1.9},
    },
    # Its Table 6, and its Table 7 by window size and cascade.
    "motion:baseline": _row(75.8, 73.5),
    "motion:fusion": _row(76.1, 75.6),
    "motion:k3x1": _row(82.8, 82.4),
    "motion:k3x2": _row(83.4, 82.7),
    "motion:k3x4": _row(83.5, 83.2),
    "motion:k5x1": _row(83.2, 82.6),
    "motion:k7x1": _row(83.4, 82.7),
    "motion:k9x1": _row(83.1, 82.4),
}
