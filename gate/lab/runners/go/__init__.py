"""`go test` as a `Preset`."""
