from modes import FRAMEWORKS

collect_ignore = [name for name in ("tensorflow", "jax") if name not in FRAMEWORKS]
