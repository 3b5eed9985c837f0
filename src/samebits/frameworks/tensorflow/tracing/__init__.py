"""Recording what TensorFlow runs."""
