"""Layers and losses."""

from minigrad.nn.containers import Residual, Sequential
from minigrad.nn.layers import Conv2d, Dropout, Flatten, Linear, ReLU, Softmax
from minigrad.nn.losses import cross_entropy, log_softmax, one_hot, softmax
from minigrad.nn.module import Buffer, Module, Parameter
from minigrad.nn.normalization import BatchNorm1d, BatchNorm2d, Normalize
from minigrad.nn.pooling import AvgPool2d, GlobalAvgPool2d, MaxPool2d

__all__ = [
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Buffer",
    "Conv2d",
    "Dropout",
    "Flatten",
    "GlobalAvgPool2d",
    "Linear",
    "MaxPool2d",
    "Module",
    "Normalize",
    "Parameter",
    "ReLU",
    "Residual",
    "Sequential",
    "Softmax",
    "cross_entropy",
    "log_softmax",
    "one_hot",
    "softmax",
]
