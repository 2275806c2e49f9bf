"""The exact chances of an oracle's outputs, as its sampler draws them."""

from fractions import Fraction

RISK = 1e-9


def sampled_chances(spec):
    """The exact chances that the library's sampler uses."""
    return (
        tuple(spec.support)
        if spec.name in ("sue", "oue")
        else Fraction(spec.truthful_tickets, 2**64)
    )
