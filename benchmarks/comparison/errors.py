"""The one kind of failure that is reported without a traceback."""


class ComparisonError(Exception):
    """The comparison cannot go on, for the reason in the message."""
