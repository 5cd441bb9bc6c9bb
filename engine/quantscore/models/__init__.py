"""The adapter protocol, and one short file per model."""
