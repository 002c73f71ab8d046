"""How a call is handed back to transformers."""


class Rare(Exception):
    """The call is one for transformers' own code, which also words the errors."""
