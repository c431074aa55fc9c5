"""A cluster under load and faults, and the history by which it is judged."""
