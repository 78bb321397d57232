"""The one kind of error that users see."""


class SpikedetError(Exception):
    """A mistake that the user can mend. The message names the file or node, the cause and a way forward."""
