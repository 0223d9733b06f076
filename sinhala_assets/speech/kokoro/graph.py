"""Rewrites Kokoro's ONNX graph to do the same arithmetic in less time. It is done once, and then cached."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.helper import get_attribute_value, make_node
from onnx.numpy_helper import from_array, to_array

_FLAT = "flat_shape"
_HEIGHT_AXIS = "height_axis"


def faster_model(source: Path) -> Iterator[bytes]:
    """Yields the rewritten model's bytes. It is written for the one file whose hash files.py names."""
    model = onnx.load(source, format="protobuf")
    graph = model.graph
    graph.initializer.extend([from_array(np.array([-1]), _FLAT), from_array(np.array([2]), _HEIGHT_AXIS)])
    links = _Links(graph)
    replacements = {}
    for node in graph.node:
        if node.op_type == "Sin" and links.user(node).op_type == "Pow":
            fused = _fused_snake(node, links)
            replacements[fused[-1].output[0]] = fused
        elif node.op_type == "Conv" and node.name.startswith("/decoder/"):
            replacements[node.output[0]] = _conv_in_2d(node, links)
    nodes = [new for node in graph.node for new in replacements.get(node.output[0], [node])]
    needed = _needed(nodes, {output.name for output in graph.output})
    faster = onnx.GraphProto(name=graph.name, node=needed, input=graph.input, output=graph.output)
    whole = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, graph=faster)
    yield whole.SerializeToString()
    # Protobuf merges messages that follow each other. All at once, it would hold three more copies.
    for weight in graph.initializer:
        yield onnx.ModelProto(graph=onnx.GraphProto(initializer=[weight])).SerializeToString()


class _Links:
    """Finds a node's neighbours and weights."""

    def __init__(self, graph: Any) -> None:
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._users = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self._users[name].append(node)

    def maker(self, node: Any, place: int) -> Any:
        return self._makers[node.input[place]]

    def user(self, node: Any) -> Any:
        return self._users[node.output[0]][0]


def _fused_snake(sine: Any, links: _Links) -> list[Any]:
    """Turns a style's norm and the activation x + sin²(αx) / α from 13 passes over the signal into 4.

    α goes into the norm's scale and shift, and 1 / α into the weights of the convolution that follows.
    """
    times_alpha = links.maker(sine, 0)
    shift = links.maker(times_alpha, 1)
    scale = links.maker(shift, 0)
    normalised = links.maker(scale, 1)
    signal = links.maker(normalised, 0).input[0]
    plus_epsilon = links.maker(links.maker(normalised, 1), 0)
    epsilon = float(to_array(links.weights[plus_epsilon.input[1]]))
    result = links.user(links.user(links.user(sine)))

    alpha = times_alpha.input[0]
    weight = links.weights[links.user(result).input[1]]
    weight.raw_data = (to_array(weight) / to_array(links.weights[alpha]).reshape(1, -1, 1)).tobytes()

    own = f"{sine.name}/fused_"
    return [
        make_node("Mul", [scale.input[0], alpha], [own + "scales"]),
        make_node("Mul", [shift.input[1], alpha], [own + "shifts"]),
        make_node("Reshape", [own + "scales", _FLAT], [own + "scale"]),
        make_node("Reshape", [own + "shifts", _FLAT], [own + "shift"]),
        make_node(
            "InstanceNormalization", [signal, own + "scale", own + "shift"], [own + "x"], epsilon=epsilon
        ),
        make_node("Sin", [own + "x"], [own + "sine"]),
        make_node("Mul", [own + "sine", own + "sine"], [own + "square"]),
        make_node("Add", [own + "x", own + "square"], result.output),
    ]


def _conv_in_2d(conv: Any, links: _Links) -> list[Any]:
    """onnxruntime has its fastest kernels only for images, so the signal becomes one with a height of 1."""
    given = {attribute.name: get_attribute_value(attribute) for attribute in conv.attribute}
    links.weights[conv.input[1]].dims.insert(2, 1)
    image = f"{conv.name}/image"
    result = f"{conv.name}/result"
    return [
        make_node("Unsqueeze", [conv.input[0], _HEIGHT_AXIS], [image]),
        make_node(
            "Conv",
            [image, *conv.input[1:]],
            [result],
            dilations=[1, *given["dilations"]],
            strides=[1, *given["strides"]],
            pads=[0, given["pads"][0], 0, given["pads"][1]],
            group=given["group"],
        ),
        make_node("Squeeze", [result, _HEIGHT_AXIS], conv.output),
    ]


def _needed(nodes: list[Any], outputs: set[str]) -> list[Any]:
    """Drops the nodes that lead to no output."""
    kept = []
    for node in reversed(nodes):
        if outputs.intersection(node.output):
            kept.append(node)
            outputs.update(node.input)
    return kept[::-1]
