"""What a traced process notes about itself."""
