"""Load an ONNX file."""

from pathlib import Path
from typing import Any

from pytest_sensorrobust.plugin_api import ModelRequest, Predictor, SensorRobustError, errors_from, import_extra

from .classifiers import find_class_labels, find_score_labels
from .graphs import GraphPredictor
from .messages import iterate_messages
from .outputs import list_value_outputs, select_outputs
from .quantisation import find_quantisations
from .rewriting import rewrite_model


def load_onnx(path: Path, request: ModelRequest) -> Predictor:
    """Create a single-threaded session. An ONNX graph cannot execute arbitrary code, so it needs no trust."""
    runtime, onnx = import_extra("onnxruntime", "onnx", newest_python=(3, 14)), import_extra("onnx", "onnx")
    providers = _select_providers(request.device, runtime.get_available_providers())
    model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.output or not model.opset_import:
        raise EOFError("incomplete ONNX model: it has no graph output or no opset")
    nodes = list(iterate_messages(model, onnx.NodeProto))
    operator_name = _find_training_mode_operator(nodes, model.graph.initializer)
    if operator_name:
        raise SensorRobustError(
            f"{path.name} was exported with {operator_name} in training mode. Call `model.eval()` and export it again."
        )
    tensors = list(iterate_messages(model, onnx.TensorProto))
    locations = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    extra_files = [_resolve_weights_file(path, location) for location in sorted(locations)]

    options = _build_session_options(runtime)
    hint = "Copy it again with its weights, or export it with an older opset and standard operators only."
    external_links = [file.name for file in extra_files if not file.resolve().is_relative_to(path.parent.resolve())]
    if external_links:
        hint = (
            f"It does not follow symbolic links out of the graph's directory: replace {external_links[0]} with a copy "
            "of the link's target."
        )
    with errors_from(f"ONNX Runtime cannot load {path.name}: it", hint):
        # The file is loaded first in any case, so that an error names the user's nodes and not the inserted ones.
        session = runtime.InferenceSession(path, options, providers=providers, enable_fallback=False)
        rewritten_model = rewrite_model(model)
        if rewritten_model is not None:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
            content = rewritten_model.SerializeToString()
            session = runtime.InferenceSession(content, options, providers=providers, enable_fallback=False)
    if session.get_providers()[0] != providers[0][0]:
        raise SensorRobustError(
            f"ONNX Runtime could not initialise the device {request.device!r}. Check its drivers, or set `device` to "
            "'cpu'."
        )
    # Dynamic quantisation derives its scale from the batch, and a deployed device has a batch size of 1.
    has_dynamic_quantisation = any(node.op_type.startswith("DynamicQuantize") for node in nodes)
    output_infos = list_value_outputs(session, request)
    info_by_role = select_outputs(model.graph, output_infos, request.output_roles)
    scaled_names = {output_info.name for role, output_info in info_by_role.items() if role != "fault"}
    quantisations = find_quantisations(
        model.graph, path, request.keys, features_first=request.features_first, scaled_output_names=scaled_names
    )
    predictor = GraphPredictor(
        session, info_by_role, quantisations, request, needs_single_samples=has_dynamic_quantisation
    )
    predictor.has_single_output = len(output_infos) == 1
    predictor.extra_files = extra_files
    predictor.thread_safe = request.device == "cpu"
    predictor.score_labels = find_score_labels(model.graph, predictor.label_name, path.parent)
    if predictor.label_name:
        classes = find_class_labels(iterate_messages(model, onnx.AttributeProto))
        if predictor.score_labels in (None, classes):  # Otherwise they are those of an ensemble's members.
            predictor.classes = classes
    predictor.detect_probabilities()
    return predictor


def _build_session_options(runtime: Any) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # These optimisations change results: the first fuses nodes into integer kernels that saturate on some CPUs,
    # and the second merges consecutive quantisations into one with another scale.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.disable_double_qdq_remover", "1")
    options.log_severity_level = 4  # Fatal only: errors are raised as exceptions, and need not be logged too.
    return options


def _select_providers(device: str, available_providers: list[str]) -> list[tuple[str, dict[str, str]]]:
    device_type, _, device_index = device.partition(":")
    if device == "cpu":
        return [("CPUExecutionProvider", {})]
    if device_type == "cuda" and "CUDAExecutionProvider" in available_providers:
        return [("CUDAExecutionProvider", {"device_id": device_index or "0"})]
    raise SensorRobustError(
        f"ONNX Runtime cannot use the device {device!r}. Set `device` to 'cpu', or to 'cuda' with onnxruntime-gpu "
        "installed."
    )


def _find_training_mode_operator(nodes: list[Any], initializers: Any) -> str | None:
    """Return the type of the first node in training mode, or None.

    The graph is inspected because ONNX Runtime removes such a Dropout, whereas a device's runtime may not.
    """
    constants = {tensor.name: tensor for tensor in initializers}
    constants |= {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"}
    for node in nodes:
        if node.op_type == "Dropout" and len(node.input) == 3:
            training_flag = constants.get(node.input[2])
            if training_flag is not None and any((*training_flag.raw_data, *training_flag.int32_data)):
                return str(node.op_type)
        if any(attribute.name == "training_mode" and attribute.i for attribute in node.attribute):
            return str(node.op_type)
    return None


def _resolve_weights_file(path: Path, location: str) -> Path:
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise SensorRobustError(f"{path.name} reads weights from {location!r}, outside its directory. Export it again.")
    if not (path.parent / location).is_file():
        raise SensorRobustError(
            f"{path.name} reads weights from {location!r}, which is missing. Copy that file into the graph's directory."
        )
    return path.parent / location
