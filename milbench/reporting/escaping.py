"""Users' text stays text in Markdown, LaTeX and spreadsheets."""

import re
import unicodedata

GREEK = "alpha beta gamma delta epsilon eta theta kappa lambda mu pi rho sigma tau phi chi omega"
LATEX = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a line break, these would be read as its arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"$\dagger$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    **{unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('mbd', 'md')}"): f"$\\{name}$" for name in GREEK.split()},
}


def markdown(text: str) -> str:
    # An underscore between letters is never emphasis.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def latex(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX))


def spreadsheet(value: object) -> object:
    """An apostrophe stops a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and re.match(r"\s*([=@]|[+-](?![\d.]*\Z))", value)
    return f"'{value}" if is_formula else value
