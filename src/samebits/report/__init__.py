"""Shows the result of a check or an audit on the terminal, as JSON, or as a page."""
