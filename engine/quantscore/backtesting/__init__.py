"""From a plan to forecast frames: data, inputs, refits, stages and the cache."""
