"""Modules that are made of other modules."""

from collections.abc import Callable, Iterator
from typing import Any

from minigrad.arrays import Array
from minigrad.nn.fusion import in_turn
from minigrad.nn.module import Module
from minigrad.nn.splitting import on_all_cores

Layer = Callable[[Array], Array]


class Sequential(Module):
    """Layers, or any functions, applied one after another. Those given by keyword keep that name in the state dict."""

    _names: frozenset[str] = frozenset()

    def __init__(self, *layers: Layer, **named_layers: Layer) -> None:
        self._names = frozenset(name for name in named_layers if not name.isdigit())
        for name, layer in [*enumerate(layers), *named_layers.items()]:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(f"expected layers such as nn.ReLU(), got {layer!r} at position {name}")
            if hasattr(self, str(name)):
                raise ValueError(f"expected a new name for each layer, got {name!r}, which is in use")
            setattr(self, str(name), layer)

    def layers(self) -> dict[str, Any]:
        """The layers by name, in order."""
        return {name: layer for name, layer in vars(self).items() if name.isdigit() or name in self._names}

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers().values())

    def __len__(self) -> int:
        return len(self.layers())

    def __getitem__(self, position: int | slice) -> Any:
        if not isinstance(position, slice):
            return list(self)[position]
        picked = list(self.layers().items())[position]
        return Sequential(**dict(picked)) if self._names else Sequential(*(layer for _, layer in picked))

    @property
    def treats_inputs_separately(self) -> bool:
        return all(isinstance(layer, Module) and layer.treats_inputs_separately for layer in self)

    @property
    def may_be_split(self) -> bool:
        return all(isinstance(layer, Module) and layer.may_be_split for layer in self)

    def forward(self, x: Array) -> Array:
        return on_all_cores(self, in_turn, x)


class Residual(Sequential):
    """y = ReLU(F(x) + x), where F is the layers in turn.

    Where F changes the shape, a layer named `downsample` is no part of F, and gives the shortcut that shape instead.
    (He et al. 2016, "Deep Residual Learning for Image Recognition".)
    """

    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            raise TypeError("expected one layer's position, as a slice of a Residual would lack its shortcut")
        return super().__getitem__(position)

    def forward(self, x: Array) -> Array:
        return on_all_cores(self, Residual._add_shortcut, x)

    def _add_shortcut(self, x: Array) -> Array:
        layers = self.layers()
        shortcut = layers.pop("downsample")(x) if "downsample" in layers else x
        return in_turn(layers.values(), x, shortcut)
