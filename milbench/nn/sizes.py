"""A check that most constructors need."""


def require_positive(**sizes: float) -> None:
    for name, size in sizes.items():
        if not size > 0:
            raise ValueError(f"{name} must be above 0, not {size}")
