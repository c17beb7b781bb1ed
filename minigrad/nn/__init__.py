"""Layers and losses."""

from minigrad.nn.layers import Conv2d, Dropout, Flatten, Linear, ReLU, Sequential, Softmax
from minigrad.nn.losses import cross_entropy, log_softmax, one_hot, softmax
from minigrad.nn.module import Buffer, Module, Parameter
from minigrad.nn.normalization import BatchNorm1d, BatchNorm2d, Normalize
from minigrad.nn.pooling import AvgPool2d, MaxPool2d

__all__ = [
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Buffer",
    "Conv2d",
    "Dropout",
    "Flatten",
    "Linear",
    "MaxPool2d",
    "Module",
    "Normalize",
    "Parameter",
    "ReLU",
    "Sequential",
    "Softmax",
    "cross_entropy",
    "log_softmax",
    "one_hot",
    "softmax",
]
