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
    "≈": r"$\approx$",
    "–": "--",
    "—": "---",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    **{unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('mbd', 'md')}"): f"$\\{name}$" for name in GREEK.split()},
}


# The accents that pdfLaTeX's default encoding can put on a letter.
ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")


def one_line(text: str) -> str:
    """Without control characters, which would steer a terminal or break a typesetter."""
    return "".join(mark if mark.isprintable() else "\ufffd" for mark in " ".join(text.split()))


def markdown(text: str) -> str:
    # An underscore between letters is never emphasis.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def latex(text: str) -> str:
    # Two hyphens would be set as a dash.
    marks = re.sub("-(?=-)", "-\0", unicodedata.normalize("NFC", one_line(text)))
    return "".join(map(_latex_mark, marks)).replace("\0", "{}")


def _latex_mark(mark: str) -> str:
    if mark in LATEX or mark.isascii() or mark in "ßæÆœŒøØłŁµ°":
        return LATEX.get(mark, mark)
    if mark < "\u0180" and ACCENTED.fullmatch(unicodedata.normalize("NFD", mark)):
        return mark
    # pdfLaTeX would stop at it; XeLaTeX and LuaLaTeX can set it.
    return rf"\ifdefined\Umathchar {mark}\else(U+{ord(mark):04X})\fi{{}}"


def spreadsheet(value: object) -> object:
    """An apostrophe stops a spreadsheet from running text as a formula."""
    is_formula = isinstance(value, str) and re.match(r"\s*([=@]|[+-](?![\d.]*\Z))", value)
    return f"'{value}" if is_formula else value
