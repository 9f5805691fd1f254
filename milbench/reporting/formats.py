"""Numbers as the report prints them."""

from milbench.reporting.comparison import DIGITS


def number(value: float | None, sign: str = "") -> str:
    return "–" if value is None else f"{value:{sign}z.{DIGITS}f}".replace("-", "\N{MINUS SIGN}")


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def short(value: float) -> str:
    """Three significant digits, with a unit for thousands and millions."""
    size, unit = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= 0.9995 * pair[0]), (1, ""))
    return f"{value / size:.3g}{unit}"
