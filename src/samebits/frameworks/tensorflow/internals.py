"""TensorFlow's private API, which no other module names."""


def is_op_determinism_enabled() -> bool:
    from tensorflow.python.framework import config

    return bool(config.is_op_determinism_enabled())


def disable_op_determinism() -> None:
    from tensorflow.python.framework import config

    config.disable_op_determinism()
