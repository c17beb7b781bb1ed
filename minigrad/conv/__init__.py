"""Convolution. Read `definition.py` for what it is, and `fast.py` for how layers compute it."""

from minigrad.conv.definition import plain_conv2d
from minigrad.conv.fast import conv2d

__all__ = ["conv2d", "plain_conv2d"]
