"""Block totals to answers: intervals, contrasts, influence and the set of best arms. No row is read here."""
