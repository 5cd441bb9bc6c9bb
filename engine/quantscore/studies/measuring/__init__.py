"""From a plan to numbers: frames, injected worlds, block totals and contrasts."""
