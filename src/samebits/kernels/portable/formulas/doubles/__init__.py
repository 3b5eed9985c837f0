"""The float64 twins of those steps of the elementary functions that suit float32 alone. It adds no formulas itself."""
