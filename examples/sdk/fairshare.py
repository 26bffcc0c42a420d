def split(cents: int, ways: int) -> list[int]:
    """Shares that add up to `cents`. The first get any cents left over."""
    share, left = divmod(cents, ways)
    return [share + (index < left) for index in range(ways)]
