def total(prices: list[int], percent_off: int = 0) -> int:
    """The cost of a basket, in cents."""
    return sum(prices) - percent_off
