"""Code shared by all torch predictors: device handling, single-threaded calls and batching."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pytest_sensorrobust.plugin_api import ModelRequest, Predictor, SensorRobustError

from .outputs import SINGLE_OUTPUT, OutputSelector


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Set torch's thread count to 1 for the calling thread, and restore the previous count on exit."""
    with ExitStack() as stack:
        previous_thread_count = torch.get_num_threads()
        if previous_thread_count != 1:  # Setting the count clears torch's kernel cache.
            torch.set_num_threads(1)
            stack.callback(torch.set_num_threads, previous_thread_count)
        yield


class TorchPredictor(Predictor):
    """Converts arrays to tensors with the network's dtype and device, and converts the output back."""

    min_split_samples = 6400

    def __init__(self, device: torch.device, tensors: Iterable[Tensor], request: ModelRequest) -> None:
        self._output_selector = OutputSelector(request)
        self._device = device
        self._input_dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), torch.float32)
        self.dtype = np.float64 if self._input_dtype == torch.float64 else np.float32
        self.inputs = str(self._input_dtype).removeprefix("torch.")
        self.thread_safe = device.type == "cpu"

    @abstractmethod
    def _run_batch(self, batch: Tensor) -> dict[str, Tensor]:
        """Run the network on `batch`, starting from the state in which it was loaded. Return its outputs by role."""

    def predict(self, inputs: NDArray[Any]) -> NDArray[Any] | dict[str, NDArray[Any]]:
        with use_single_thread(), torch.inference_mode():
            outputs = self._run_batch(torch.from_numpy(inputs).to(self._device, self._input_dtype))
            arrays = {role: _convert_tensor(tensor) for role, tensor in outputs.items()}
        return arrays.get(SINGLE_OUTPUT, arrays)

    def inference_context(self) -> AbstractContextManager[object]:
        return use_single_thread()


def _convert_tensor(tensor: Tensor) -> NDArray[Any]:
    if tensor.dtype == torch.bfloat16:  # numpy has no bfloat16.
        tensor = tensor.float()
    return tensor.detach().cpu().numpy()


def resolve_device(name: str) -> torch.device:
    """Return the device called `name`, after verifying that a tensor can be allocated on it and read back."""
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except Exception as error:  # Each missing backend raises a different exception type.
        raise SensorRobustError(
            f"Torch cannot use the device {name!r}: {summarise_error(error)}. Set `device` to an available one, such "
            "as 'cpu'."
        ) from None
    return device


def summarise_error(error: BaseException) -> str:
    """Return the first sentence of the message of `error`, or its type name if the message is empty."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line.partition(". ")[0].rstrip(".") or type(error).__name__


def pad_batch(batch: Tensor, batch_size: int) -> Tensor:
    """Pad `batch` to `batch_size` samples by repeating its last sample."""
    return torch.cat([batch, batch[-1:].expand(batch_size - len(batch), *batch.shape[1:])])


def run_in_batches(
    network: Callable[[Tensor], object],
    samples: Tensor,
    output_selector: OutputSelector,
    min_batch_size: int,
    max_batch_size: int,
) -> dict[str, Tensor]:
    """Run a `network` that accepts only batches of `min_batch_size` to `max_batch_size` samples."""
    chunks_by_role: dict[str, list[Tensor]] = {}
    for batch in samples.split(max_batch_size):
        padded = pad_batch(batch, max(len(batch), min_batch_size))
        for role, output in output_selector.extract_outputs(network(padded), padded.shape).items():
            chunks_by_role.setdefault(role, []).append(_restore_batch_axis(output, padded)[: len(batch)])
    if any(sum(map(len, chunks)) != len(samples) for chunks in chunks_by_role.values()):
        raise SensorRobustError(f"The network must return {', '.join(chunks_by_role)} for every batch, or for none.")
    return {role: torch.cat(chunks) for role, chunks in chunks_by_role.items()}


def _restore_batch_axis(output: Tensor, batch: Tensor) -> Tensor:
    if len(output) == len(batch):
        return output
    if len(batch) == 1 and output.ndim == 1:
        return output[None]  # `squeeze()` removed the batch axis.
    raise SensorRobustError(
        f"The network must return one row for each sample, got shape {tuple(output.shape)} for a batch of shape "
        f"{tuple(batch.shape)}. Its first axis must be the batch, as with batch_first=True. Fix it and save it again."
    )
