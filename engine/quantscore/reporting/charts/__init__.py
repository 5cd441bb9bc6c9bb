"""Altair charts of a result. Each title states a finding that is computed from the same numbers as the marks."""
