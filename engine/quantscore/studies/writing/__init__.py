"""The page and the files that a study leaves."""
