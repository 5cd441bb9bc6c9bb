"""What a plan says, checked and registered. Nothing here needs data."""
