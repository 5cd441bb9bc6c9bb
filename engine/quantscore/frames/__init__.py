"""Files to checked lazy frames: reading, column names, levels, checks and pairing."""
