"""The arithmetic of portable mode, which docs/arithmetic.md defines."""

# Any change to a result's bits needs a new number, and the old arithmetic has to stay.
VERSION = 1
