import numpy as np
import pytest
from matplotlib.figure import Figure

from experiments.figures import draw_graph
from minigrad.autograd import Node, Tensor

pytestmark = pytest.mark.host_only


def test_a_graph_runs_from_left_to_right_with_local_derivatives_on_its_arrows():
    a, b = Tensor(np.array(2.0), Node()), Tensor(np.array(5.0), Node())
    product, axes = a * b, Figure().subplots()
    draw_graph(axes, {"difference": product - a, "a": a, "b": b, "product": product})
    texts = {text.get_text(): text.get_position()[0] for text in axes.texts}
    assert [texts[name] for name in ("a", "b", "product", "difference")] == [0, 0, 1, 2]
    assert {text for text in texts if text.startswith("×")} == {"× 5", "× 2", "× 1", "× -1"}
    with pytest.raises(ValueError, match="a box for each"):
        draw_graph(axes, {"a": a, "product": product})
