"""Conversions between numbers and the text that users read and type."""

import re
from dataclasses import dataclass
from typing import Protocol

_NUMBER_WITH_UNIT = re.compile(r"\s*([-+]?(?:\d+[.,]?\d*|[.,]\d+))\s*(\D*?)\s*")


class ValueFormat(Protocol):
    def format_value(self, value: float) -> str: ...

    def parse_text(self, text: str) -> float:
        """Return the value of `text`, or raise `ValueError`."""


@dataclass(frozen=True)
class NumberFormat:
    """A value multiplied by `scale`, with up to `decimals` decimal places and a `suffix` that is optional."""

    suffix: str = ""
    decimals: int = 1
    scale: float = 1

    def format_value(self, value: float) -> str:
        return f"{round(value * self.scale, self.decimals) + 0.0:g}{self.suffix}"  # adding 0.0 removes -0

    def parse_text(self, text: str) -> float:
        match = _NUMBER_WITH_UNIT.fullmatch(text.replace("\N{MINUS SIGN}", "-"))
        if not match or match[2].lower() not in ("", self.suffix.strip()):
            raise ValueError(f"{text!r} is not a number with the unit {self.suffix!r}")
        return round(float(match[1].replace(",", ".")), self.decimals) / self.scale


class HourFormat:
    """A time of day in hours, shown as HH:MM. Decimal hours can be typed too."""

    def format_value(self, value: float) -> str:
        return format_hour(value)

    def parse_text(self, text: str) -> float:
        if match := re.fullmatch(r"\s*(\d{1,2}):?([0-5]\d)\s*", text):
            return int(match[1]) + int(match[2]) / 60
        return NumberFormat(" h", decimals=2).parse_text(text)


class ExposureFormat:
    """An exposure time in seconds, shown as 1/N s. It can be typed as 1/N, N, or seconds below 1."""

    def format_value(self, value: float) -> str:
        return f"1/{1 / value:.0f} s"

    def parse_text(self, text: str) -> float:
        number = NumberFormat(" s", decimals=6).parse_text(text.strip().removeprefix("1/"))
        return 1 / number if number >= 1 else number


PERCENT = NumberFormat(" %", scale=100)
METRES = NumberFormat(" m")
DEGREES = NumberFormat("°")


def format_hour(hour: float) -> str:
    return "{:02d}:{:02d}".format(*divmod(round(hour * 60), 60))
