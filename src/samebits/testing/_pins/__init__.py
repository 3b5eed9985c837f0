"""The `samebits_pin` fixture: a run in portable mode, its stored pin, and how the two differ."""
