"""From numbers to a verdict, with its controls and its audit."""
