"""A module per operator, under its snake name: its `oracle`, and the `cases()` to run."""
