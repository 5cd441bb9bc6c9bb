"""A plan's question: registration, tuning, controls, the verdict and its audit."""
