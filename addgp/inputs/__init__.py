"""A user's table to the unit cube, with its labels."""

from addgp.inputs.encoder import Design, Encoder
from addgp.inputs.response import Response, check_offset, check_weights

__all__ = ["Design", "Encoder", "Response", "check_offset", "check_weights"]
