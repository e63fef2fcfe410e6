"""Recognizes card numbers, IBANs, US social security numbers and phone numbers by their form and checksum.

Each reader is given a match of its cue. The libraries are loaded when a candidate is first seen.
"""

import re
from collections.abc import Callable, Iterator

from bridgelog.masking.personal.fields import IDENTIFIER, meaning_before
from bridgelog.masking.scanner import Span

Reader = Callable[[str, int, int], Iterator[Span]]

# What may lead a number and end in a letter or digit: a string's or a URL's escape, or a magnetic stripe's start.
_ESCAPE = r"\\[nrt]|%(?:20|22|3[AD]|B)"
# A number that is joined to other text is part of an id, a fraction, a version or a file's name.
_STARTS_ALONE = re.compile(
    r"(?<![\w+#$@])(?<!\w[.-])(?<![_ =:(]-)(?<!^-)|(?<=\\[nrt]|%B)|(?<=%(?:20|22|3[AD]))"
)
_ENDS_ALONE = re.compile(r"(?![\w@]|[.-]\w)")
_GROUP = re.compile(r"[^\W_]+")

# Visa, Mastercard, Mir, American Express, Diners Club, JCB, Discover and UnionPay, at their usual lengths.
_ISSUED = re.compile(
    r"4\d{15}|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720|220[0-4])\d{12}|3[47]\d{13}"
    r"|3(?:0[0-5]|[689]\d)\d{11}|35(?:2[89]|[3-8]\d)\d{12}|6(?:011|4[4-9]\d|[25]\d\d)\d{12}"
)
_EXPIRY = r"(?:0?[1-9]|1[0-2])[/|-](?:20)?\d\d|20\d\d-\d\d"
_BETWEEN = r"""["']? ?[,|;\t ] ?["']?"""
# A row with no heading, in which the security code stands beside the expiry date.
_SECURITY_CODE = re.compile(
    rf"{_BETWEEN}(?:(?:{_EXPIRY}){_BETWEEN}(\d{{3,4}})|(\d{{3,4}}){_BETWEEN}(?:{_EXPIRY}))(?![\w./-])"
)
# After a plus: a fraction, a date or an IP address on an added line of a diff, and a row of single digits.
_OTHER_NUMBERS = re.compile(r"\+(?:\d+\.\d+$|\d{4}-\d\d-\d\d\b|\d{1,3}(?:\.\d{1,3}){3}$|.*\b\d \d \d\b)")
_ROW_OF_NUMBERS = re.compile(r"(?:^| )\d{4} \Z")


def _stands_alone(text: str, start: int, end: int) -> bool:
    return bool(_STARTS_ALONE.match(text, start) and _ENDS_ALONE.match(text, end))


def _ends(text: str, start: int, end: int) -> list[int]:
    """Returns where a number written in groups may end, longest first, since another number may follow it."""
    ends = [group.end() for group in _GROUP.finditer(text, start, end)]
    return [each for each in reversed(ends) if _stands_alone(text, start, each)]


def _card(text: str, start: int, end: int) -> Iterator[Span]:
    from stdnum import luhn

    meaning = meaning_before(text, start)
    is_grouped = not text[start:end].isdigit()
    if not is_grouped and (meaning == IDENTIFIER or _is_path_segment(text, start)):
        return
    if is_grouped and _ROW_OF_NUMBERS.search(text, max(0, start - 6), start):
        return
    for stop in _ends(text, start, end):
        digits = "".join(_GROUP.findall(text, start, stop))
        is_plausible = _ISSUED.fullmatch(digits) or (meaning == "maybe_card" and 13 <= len(digits) <= 19)
        if is_plausible and luhn.is_valid(digits):
            yield start, stop, "card"
            if code := _SECURITY_CODE.match(text, stop):
                yield *code.span(code.lastindex or 0), "card"
            return


def _is_path_segment(text: str, start: int) -> bool:
    return text.endswith("/", 0, start) and not text.endswith(("card/", "cards/"), 0, start)


def _iban(text: str, start: int, end: int) -> Iterator[Span]:
    from stdnum import iban

    for stop in _ends(text, start, end):
        # Made-up and mistyped numbers often fail a country's own check of the account.
        if stop - start >= 15 and iban.is_valid(text[start:stop], check_country=False):
            yield start, stop, "iban"
            return


def _ssn(text: str, start: int, end: int) -> Iterator[Span]:
    from stdnum.us import ssn

    is_labelled_otherwise = meaning_before(text, start) == IDENTIFIER
    if _stands_alone(text, start, end) and not is_labelled_otherwise and ssn.is_valid(text[start:end]):
        yield start, end, "ssn"


def _international_phone(text: str, start: int, end: int) -> Iterator[Span]:
    import phonenumbers

    possible = None
    for stop in _ends(text, start, end):
        written = text[start:stop].replace("%2B", "+")
        if len(written) < 9 or _OTHER_NUMBERS.match(written):
            continue
        try:
            number = phonenumbers.parse(written)
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(number):
            yield start, stop, "phone"
            return
        reason = phonenumbers.is_possible_number_with_reason(number)
        # A range that is newer than the library, or reserved for fiction, still has its country's length.
        is_time = number.country_code == 1 and str(number.national_number).startswith("1")
        if reason == phonenumbers.ValidationResult.IS_POSSIBLE and len(written) >= 12 and not is_time:
            possible = possible or stop
    if possible:
        yield start, possible, "phone"


def _national_phone(text: str, start: int, end: int) -> Iterator[Span]:
    if _stands_alone(text, start, end) and meaning_before(text, start) != IDENTIFIER:
        yield start, end, "phone"


def read(reader: Reader, text: str, start: int, end: int) -> Iterator[Span]:
    """Runs a reader on a match of its cue, without the escape that may lead it."""
    escape = re.match(_ESCAPE, text[start:end])
    return reader(text, start + (escape.end() if escape else 0), end)


_START = rf"(?:\b|{_ESCAPE})"
_IN_GROUPS = r"[2-6]\d{3} (?:\d{4} \d{4} \d{4}(?: \d{3}\b)?|\d{6} \d{4,5})"
_CARD = "|".join([r"[2-6]\d{12,18}", *(_IN_GROUPS.replace(" ", between) for between in (" ", "-", r"\."))])
_IBAN = r"[A-Z]{2}\d\d(?:[A-Z\d]{11,30}|(?:[ -][A-Z\d]{4}){2,7}(?:[ -][A-Z\d]{1,3})?)|[a-z]{2}\d\d[a-z]{0,4}\d{10,26}"
_NORTH_AMERICAN = (
    rf"(?:\b1[ -])?\([2-9]\d\d\) ?\d{{3}}[ .-]|{_START}(?:1-)?[2-9]\d\d(?:-\d{{3}}-|\.\d{{3}}\.)"
)
_BRITISH_MOBILE = r"07\d{3} \d{6}"

# By cue, for RE2.
READERS: dict[str, Reader] = {
    rf"{_START}(?:{_CARD})\b": _card,
    rf"{_START}(?:{_IBAN})\b": _iban,
    rf"{_START}\d{{3}}-\d\d-\d{{4}}\b": _ssn,
    r"(?:\+|%2B)[1-9](?:[ .-]?\(\d{1,4}\)|[ .-]?\d){6,16}": _international_phone,
    rf"(?:{_NORTH_AMERICAN})\d{{4}}\b|{_START}{_BRITISH_MOBILE}\b": _national_phone,
}
