"""Finding why two runs differ."""
