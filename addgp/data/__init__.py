"""Files and frames to the unit cube, with their labels."""

from addgp.data.encoder import Design, Encoder
from addgp.data.response import Response, check_offset, check_weights

__all__ = ["Design", "Encoder", "Response", "check_offset", "check_weights"]
