"""One home for each framework. Other layers reach them through `loader`, as the Protocols of `protocols`."""
