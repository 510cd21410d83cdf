"""Failures that a person can act on. The command prints each as one line, with no traceback."""


class Failure(Exception):
    """The command could not do its job: exit status 1."""

    exit_status = 1


class BadInput(Failure):
    """A file, flag or setting is wrong: exit status 2."""

    exit_status = 2
