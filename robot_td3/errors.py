"""The two ways a command fails. Each message names the cause and, where there is one, the remedy."""


class InputError(Exception):
    """A file, option or device is not what the job needs. Nothing has moved. Exit status 2."""


class RunError(Exception):
    """The job started and could not finish. Exit status 1."""
