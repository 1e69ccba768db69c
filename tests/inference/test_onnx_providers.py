import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from studio.inference.onnx_runtime import CPU_PROVIDER, CUDA_PROVIDER, OnnxNetwork


def build_graph(is_quantized=False):
    """Return a graph with a dynamic batch size whose output is each channel's maximum."""
    nodes = [helper.make_node("ReduceMax", ["images"], ["output"], axes=[2, 3], keepdims=0)]
    if is_quantized:
        nodes.append(helper.make_node("DynamicQuantizeLinear", ["images"], ["values", "scale", "zero"]))
    graph = helper.make_graph(
        nodes,
        "maxima",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, "height", "width"])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {"stride": "32"})
    return model.SerializeToString()


@pytest.fixture
def batch_sizes(monkeypatch):
    """Simulate a CUDA build of ONNX Runtime, and return the list to which each run adds its batch size."""
    sizes = []

    class SimulatedSession(onnxruntime.InferenceSession):
        def __init__(self, graph, options, providers):
            self.names = [provider if isinstance(provider, str) else provider[0] for provider in providers]
            super().__init__(graph, options, [CPU_PROVIDER])

        def get_providers(self):
            return self.names

        def run(self, names, inputs):
            sizes.append(len(inputs["images"]))
            return super().run(names, inputs)

    available_names = ["TensorrtExecutionProvider", CUDA_PROVIDER, CPU_PROVIDER]
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: available_names)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", SimulatedSession)
    return sizes


def test_a_gpu_provider_runs_batches_with_the_results_of_single_images(batch_sizes):
    images = np.arange(5, dtype=np.uint8)[:, None, None, None] * np.ones((1024, 1024, 3), np.uint8)
    network = OnnxNetwork(build_graph())
    output = network.predict(images)
    assert (network.provider, batch_sizes) == (CUDA_PROVIDER, [2, 2, 1])
    assert np.array_equal(output, OnnxNetwork(build_graph(), allow_gpu=False).predict(images))
    assert batch_sizes[3:] == [1] * 5 and np.allclose(output[:, 0], np.arange(5) / 255)


@pytest.mark.usefixtures("batch_sizes")
def test_a_quantized_graph_and_a_hidden_gpu_select_the_cpu(monkeypatch):
    assert OnnxNetwork(build_graph(is_quantized=True)).provider == CPU_PROVIDER
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert OnnxNetwork(build_graph()).provider == CPU_PROVIDER
