"""Which frames the network sees, when the others can get their logits along the flow."""

from collections.abc import Iterable, Iterator

from uvos_jax.inference.record import Record

LEAST_TRUST = 0.5  # a link's mean, below which both of its frames are key frames


def choose_key_frames(records: Iterable[Record], gap: int) -> Iterator[Record]:
    """One judged frame in `gap`, and those at a link that is missing or not trusted.

    The choice depends on no earlier choice, so any part of a video can be done again alone.
    """
    trusts_last = False
    for record in records:
        if not record.repeats:
            trusts_next = bool(record.link and record.link.from_next.trust.mean() >= LEAST_TRUST)
            record.carried = trusts_last and trusts_next and record.number % gap != 0
            trusts_last = trusts_next
        yield record
