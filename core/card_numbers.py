import re

from django.core.exceptions import ValidationError

DIGIT_RUNS = re.compile(r"(?<![0-9])(?=([2-6](?:[ .-]?[0-9]){12,18})(?![0-9]))")
UUID = re.compile(r"\b[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b")


def refuse_card_numbers(text: str) -> None:
    for run in DIGIT_RUNS.findall(UUID.sub("", text)):
        digits = [int(digit) for digit in run if digit.isdigit()]
        # An expiry date may follow the number, so each length that a card has gets Luhn's check.
        for length in {min(length, len(digits)) for length in (15, 16, 19)}:
            backwards = digits[:length][::-1]
            if (sum(backwards[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in backwards[1::2])) % 10 == 0:
                raise ValidationError("This looks like a card number, which must never be written here.")
