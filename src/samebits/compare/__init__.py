"""`samebits compare`: whether a change altered the training, and if so whether by rounding or for real."""
