"""Tells live objects apart, for code that runs at each op or step."""

# As `id`, which in a traced run would call every audit hook.
identity = object.__hash__
