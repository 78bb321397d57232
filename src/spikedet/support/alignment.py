"""Sizes in whole words, beats or pages."""


def round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
