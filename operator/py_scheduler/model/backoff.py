"""How long to wait after failures."""


def backoff(failures: int, first: float, longest: float) -> float:
    """The seconds to wait after so many failures in a row: `first` after one, and then twice as long each time."""
    return min(longest, first * 2.0 ** min(failures - 1, 40))
