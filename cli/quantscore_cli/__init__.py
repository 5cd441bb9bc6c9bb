"""The `qs` command: options in, one library call, printing out."""
