"""Rows to block totals: metrics, slices, and the one streaming pass."""
