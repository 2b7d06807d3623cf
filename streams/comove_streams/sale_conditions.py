"""Decide from its sale conditions whether a US equity trade can set a price.

One excluded condition excludes the trade. Unknown conditions are ignored.
"""

from collections.abc import Iterable

# Condition letter on the consolidated tapes -> Massive's ids for the same condition.
_EXCLUDED_CONDITIONS = {
    "W": (2,),  # Average price
    "G": (5,),  # Bunched and reported late
    "C": (7,),  # Cash settlement
    "N": (20,),  # Next-day settlement
    "R": (29,),  # Seller's settlement
    "4": (10,),  # Derivatively priced
    "H": (21,),  # Price variation
    "P": (22,),  # Prior reference price
    "I": (37,),  # Odd lot
    "Z": (32, 33),  # Out of sequence
    "U": (13,),  # Out of sequence in extended hours
    "V": (52,),  # Contingent
    "7": (53,),  # Qualified contingent
    "M": (15,),  # Official close
    "Q": (16,),  # Official open
    "9": (38,),  # Corrected close
}
_EXCLUDED_IDS = frozenset({*ids for ids in _EXCLUDED_CONDITIONS.values()})
_EXTENDED_HOURS_LETTER = "T"
_EXTENDED_HOURS_ID = 12


def can_set_price(letters: Iterable[str], tape: str, extended_hours: bool = False) -> bool:
    """Check a trade's condition letters on `tape` A, B or C.

    The letter B means an average price on tapes A and B, but a bunched trade on tape C.
    """
    return not any(
        letter in _EXCLUDED_CONDITIONS
        or (letter == "B" and tape != "C")
        or (letter == _EXTENDED_HOURS_LETTER and not extended_hours)
        for letter in letters
    )


def can_set_price_by_ids(condition_ids: Iterable[int], extended_hours: bool = False) -> bool:
    """Check a trade's conditions, given as Massive's numeric ids."""
    return not any(
        condition_id in _EXCLUDED_IDS or (condition_id == _EXTENDED_HOURS_ID and not extended_hours)
        for condition_id in condition_ids
    )
