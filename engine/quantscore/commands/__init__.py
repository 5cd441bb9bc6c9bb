"""The functions that users call. Each command of `qs` is one call of one of them."""
