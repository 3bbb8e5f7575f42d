"""The git hooks that `gate init --hook` installs, shipped as `gate.hooks`."""
