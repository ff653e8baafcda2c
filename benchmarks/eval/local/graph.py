"""Granite's network as an ONNX graph with 8-bit weights, built from the published files without PyTorch."""

import json
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

CONTEXT = 8192
BLOCK = 128
"""How many weights share a scale."""


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """Reads a safetensors file of bfloat16, a type that NumPy lacks: it is the upper half of a float32."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        halves = np.fromfile(file, "<u2")
    del header["__metadata__"]
    return {
        name: np.left_shift(halves[slice(*np.array(entry["data_offsets"]) // 2)], 16, dtype="<u4")
        .view("<f4")
        .reshape(entry["shape"])
        for name, entry in header.items()
    }


class Graph:
    def __init__(self, config: dict) -> None:
        self.config = config
        self.nodes, self.constants = [], []

    def constant(self, value: np.ndarray) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind: str, *inputs: str, also: tuple[str, ...] = (), **attributes: object) -> str:
        name = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name, *also], **attributes))
        return name

    def linear(self, x: str, weights: np.ndarray) -> str:
        rows, columns = weights.shape
        blocks = weights.reshape(rows, -1, BLOCK)
        scales = np.abs(blocks).max(axis=-1, keepdims=True).clip(1e-12) / 127
        packed = self.constant((blocks / scales + 128.5).astype(np.uint8))
        layout = {"K": columns, "N": rows, "bits": 8, "block_size": BLOCK, "accuracy_level": 4}
        return self.node("MatMulNBits", x, packed, self.constant(scales.ravel()), domain="com.microsoft", **layout)

    def norm(self, x: str, weights: np.ndarray) -> str:
        return self.node("SimplifiedLayerNormalization", x, self.constant(weights), epsilon=self.config["rms_norm_eps"])

    def layer(self, x: str, number: int, weights: dict[str, np.ndarray], rotation: list[str]) -> str:
        def of(name: str) -> np.ndarray:
            return weights[f"model.layers.{number}.{name}.weight"]

        config = self.config
        qkv = np.vstack([of(f"self_attn.{each}_proj") for each in "qkv"])
        attended = self.node(
            "GroupQueryAttention",
            *(self.linear(self.norm(x, of("input_layernorm")), qkv), "", ""),
            *(f"past.k{number}", f"past.v{number}", "last", "length", *rotation),
            also=(f"present.k{number}", f"present.v{number}"),
            domain="com.microsoft",
            num_heads=config["num_attention_heads"],
            kv_num_heads=config["num_key_value_heads"],
            scale=config["attention_multiplier"],
            do_rotary=1,
        )
        x = self.node("Add", x, self.linear(attended, of("self_attn.o_proj") * config["residual_multiplier"]))
        normed = self.norm(x, of("post_attention_layernorm"))
        gate, up = (self.linear(normed, half) for half in np.split(of("shared_mlp.input_linear"), 2))
        hidden = self.node("Mul", self.node("Mul", gate, self.node("Sigmoid", gate)), up)
        return self.node("Add", x, self.linear(hidden, of("shared_mlp.output_linear") * config["residual_multiplier"]))


def head_size(config: dict) -> int:
    return config["hidden_size"] // config["num_attention_heads"]


def caches(config: dict) -> list[str]:
    return [f"{kind}{number}" for number in range(config["num_hidden_layers"]) for kind in "kv"]


def build(config: dict, weights: dict[str, np.ndarray]) -> bytes:
    """The graph takes embedded tokens, and gives the likeliest token after each of the positions in `wanted`."""
    graph, size = Graph(config), head_size(config)
    angles = np.outer(np.arange(CONTEXT), float(config["rope_theta"]) ** (-np.arange(0, size, 2) / size))
    rotation = [graph.constant(each(angles).astype(np.float32)) for each in (np.cos, np.sin)]
    x = "embedded"
    for number in range(config["num_hidden_layers"]):
        x = graph.layer(x, number, weights, rotation)
    x = graph.norm(graph.node("Gather", x, "wanted", axis=1), weights["model.norm.weight"])
    logits = graph.linear(x, weights["model.embed_tokens.weight"])
    graph.nodes.append(helper.make_node("ArgMax", [logits], ["next"], axis=-1, keepdims=0))

    types = {"last": TensorProto.INT32, "length": TensorProto.INT32, "wanted": TensorProto.INT64}
    types["next"] = TensorProto.INT64
    inputs, outputs = (
        [helper.make_tensor_value_info(name, types.get(name, TensorProto.FLOAT), None) for name in names]
        for names in (
            ["embedded", "wanted", "last", "length", *(f"past.{each}" for each in caches(config))],
            ["next", *(f"present.{each}" for each in caches(config))],
        )
    )
    whole = helper.make_graph(graph.nodes, "granite", inputs, outputs, graph.constants)
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(whole, opset_imports=versions, ir_version=10).SerializeToString()
