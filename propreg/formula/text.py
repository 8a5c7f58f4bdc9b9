"""How R writes numbers and sorts text."""

import math
import unicodedata
from functools import lru_cache

# Spaces, punctuation, symbols and digits, in the order of the Unicode collation that R uses in an English locale.
_SIGNS = "\t\n\v\f\r _-‐‒–—,;:!¡?¿.·'‘’‹›\"“”„«»()[]{}§¶@*/\\&#%‰†‡•`´^°©®←→↑↓+±÷×<=>¬|¦~−√∞≈≤≥¤¢$£¥€₹0123456789"  # noqa: RUF001
_RANKS = {ord(sign): rank for rank, sign in enumerate(_SIGNS)}
_ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335"
# Letters that sort as other letters with a mark, though Unicode gives them no decomposition.
_SPELLINGS = str.maketrans(
    {"ø": "o\u0338", "ł": "l\u0335", "đ": "d\u0335", "ħ": "h\u0335", "ð": "d\u0336"}
    | {"æ": "a\u0336e", "œ": "o\u0336e", "ß": "s\u0336s"}
)


def sort_key(text: str) -> tuple[str, tuple[int, ...], str]:
    """A key that sorts by letters first, then by accents, then lower case before upper."""
    if text.isascii():
        return text.lower().translate(_ASCII), (), text.swapcase()
    letters, accents = [], []
    spelt = unicodedata.normalize("NFKD", text)
    # The Cyrillic short i is a letter of its own, though it decomposes.
    for char in spelt.lower().translate(_SPELLINGS).replace("\u0438\u0306", "\u0439"):
        if unicodedata.combining(char):
            accents.append(1 + _ACCENTS.index(char) if char in _ACCENTS else ord(char))
        else:
            letters.append(_primary(char))
            accents.append(0)
    return "".join(letters), tuple(accents) if any(accents) else (), spelt.swapcase()


@lru_cache(maxsize=4096)
def _primary(char: str) -> str:
    """Characters whose code points are in the collation's order: signs, then other symbols, digits and letters."""
    if ord(char) in _RANKS:
        return ("\x02" if char.isdigit() else "\x00") + chr(_RANKS[ord(char)])
    return ("\x03" if char.isalnum() else "\x01") + char


_ASCII = {code: _primary(chr(code)) for code in range(128)}


def number_source(number: float) -> str:
    """A number as R prints it: 15 significant digits, in fixed notation unless the scientific one is shorter."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Inf" if number > 0 else "-Inf"
    mantissa, exponent = f"{number + 0.0:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    digits = sum(char.isdigit() for char in mantissa)
    fixed = f"{number + 0.0:.{max(0, digits - 1 - int(exponent))}f}"
    return min(fixed, f"{mantissa}e{exponent}", key=len)


def number_label(number: float) -> str:
    """A number as a factor's level. Whole numbers are written in full, as R writes its integers."""
    if isinstance(number, int) or (number.is_integer() and abs(number) < 2**63):
        return str(int(number))
    return number_source(number)
