"""Tracing a function of tensors into an ONNX file that describes itself."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rlhf.core.errors import UserError
from rlhf.core.optional import import_optional
from rlhf.core.output_file import OutputFormat
from rlhf.networks.devices import disable_distribution_validation

_OPSET = 18  # the oldest that torch's exporter writes, so that most runtimes read it
_PRODUCER = "rlhf"
_EXAMPLE_ROWS = 2  # a batch of 1 would be taken for a constant


class _TracedFunction(nn.Module):
    def __init__(self, network: nn.Module, function: Callable[..., tuple[Tensor, ...]]) -> None:
        super().__init__()
        self.network, self._function = network, function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self._function(*inputs)


def make_output_format(kind: str) -> OutputFormat:
    """`kind` is "policy" or "reward". Raises `UserError` unless the packages are installed."""
    onnx = import_optional("onnx")
    import_optional("onnxscript")

    def is_earlier_output(path: Path) -> bool:
        try:
            model = onnx.load(path, load_external_data=False)
        except Exception:  # protobuf's, for a file of another format
            return False
        return (model.producer_name, model.graph.name) == (_PRODUCER, kind)

    return OutputFormat(f"rlhf export-{kind}", "The model is ONNX", ".onnx", is_earlier_output)


def build_model(
    kind: str,
    network: nn.Module,
    function: Callable[..., tuple[Tensor, ...]],
    inputs: Mapping[str, Mapping[str, Any]],
    outputs: Mapping[str, Mapping[str, Any]],
    metadata: Mapping[str, Any],
) -> bytes:
    """Return the serialized model of `function`, whose weights are those of `network`.

    `inputs` and `outputs` describe each tensor by name. An input is a float32 batch of its `shape`.
    """
    examples = tuple(torch.zeros(_EXAMPLE_ROWS, *each["shape"]) for each in inputs.values())
    batch = {0: torch.export.Dim.DYNAMIC}
    try:
        with _silence_exporter(), disable_distribution_validation(), torch.no_grad():
            program = torch.export.export(
                _TracedFunction(network, function).eval(),
                examples,
                dynamic_shapes=((batch,) * len(examples),),
            )
            converted: Any = torch.onnx.export(
                program,
                input_names=[*inputs],
                output_names=[*outputs],
                opset_version=_OPSET,
                optimize=False,  # it would drop the addition of a small epsilon
                verbose=False,
            )
    except Exception as error:  # a user's network may branch on values, or call NumPy
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(f"torch cannot export this {kind} to ONNX: {cause}") from error
    model = converted.model_proto
    model.producer_name, model.producer_version = _PRODUCER, version("rlhf-teach")
    graph, model.graph.name = model.graph, kind
    del graph.value_info[:], graph.metadata_props[:]
    for node in graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    for value in *graph.input, *graph.output:
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    for key, value in {**metadata, "inputs": inputs, "outputs": outputs}.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return bytes(model.SerializeToString())


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """It reports its own deprecations, and each optional package that is not installed."""
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous)
