"""A GPU for machines without one: tensors that compute on the CPU and claim to be elsewhere.

torch's own fake tensors hold no values, so they cannot go through box matching or a whole step.
These do, and they fail where a real device would:

- an operator gets tensors of two devices;
- numpy is asked for the values;
- on MPS, a tensor is float64, or an operator has no kernel in torch's own table of them.
"""

import re
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from unittest.mock import patch

import torch
import torchgen
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from annot.trainers.data import batches
from annot.trainers.devices import processes

CPU = torch.device("cpu")
# These may get tensors of two devices.
MAY_MIX = {
    "copy_",
    "_foreach_copy_",
    "__set__",
    "_has_compatible_shallow_copy_type",
    "view_as",
    "expand_as",
    "_parse_to",
}
# What the CPU has in place of a device's own way, and what torch does only to wrap tensors.
NOT_ASKED_OF_A_DEVICE = re.compile("for_cpu|mkldnn|^set_|^native_batch_norm|^_foreach_")


def is_on_device(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_device", False)


def tensors_in(*values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def place(values, on_device):
    with torch._C.DisableTorchFunction():
        for tensor in tensors_in(values):
            tensor.untyped_storage().on_device = on_device
    return values


@cache
def lacking_on_mps():
    """The operators that have kernels for some devices and none for MPS."""
    table = Path(torchgen.__file__).with_name("packaged") / "ATen/native/native_functions.yaml"
    entries = {
        entry.partition("(")[0]: re.sub("#.*", "", entry)
        for entry in table.read_text(encoding="utf-8").split("\n- func: ")[1:]
    }

    def lacks(entry):
        if re.search(r"\bMPS\b|Composite\w+:", entry):
            return False
        if delegate := re.search(r"structured_delegate: (\S+)", entry):
            return lacks(entries[delegate[1]])
        return bool(re.search(r"\bCPU\b", entry))

    return {name for name, entry in entries.items() if lacks(entry)}


class Kernels(TorchDispatchMode):
    """Sees each operator, those of the backward pass too. Its results are where its inputs are."""

    def __init__(self, device):
        super().__init__()
        self.device = device
        self.calls = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        copies = "copy_" in operator.name().partition(".")[0]
        if copies or not any(map(is_on_device, tensors_in(args, kwargs))):
            return operator(*args, **(kwargs or {}))
        self.calls += 1
        name = operator.name().removeprefix("aten::")
        is_mps = self.device.type == "mps"
        if is_mps and name in lacking_on_mps() and not NOT_ASKED_OF_A_DEVICE.search(name):
            raise NotImplementedError(f"{operator} is not implemented for MPS")
        return self.placed(operator(*args, **(kwargs or {})))

    def placed(self, results):
        if self.device.type == "mps" and torch.float64 in [t.dtype for t in tensors_in(results)]:
            raise TypeError("MPS does not support float64")
        return place(results, True)


class Calls(TorchFunctionMode):
    """Sees Python's calls, and so answers for `.device` and carries out `.to` and `device=`."""

    def __init__(self, kernels):
        super().__init__()
        self.kernels = kernels
        self.device = kernels.device

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return self.attribute(function, args[0])
        if name in ("numpy", "__array__") and is_on_device(args[0]):
            raise TypeError(f"can't convert a tensor on {self.device} to numpy")
        if name == "pin_memory":
            return args[0].clone()
        if name == "cpu":
            return self.moved(args[0], CPU)
        if name == "type_as":
            return self.to(*args)
        if function is torch.Tensor.to:
            return self.to(*args, **kwargs)
        if name == "__deepcopy__":
            return place(function(*args, **kwargs), is_on_device(args[0]))
        kwargs.pop("pin_memory", None)
        wanted = kwargs.get("device")
        if wanted is None and name == "new_tensor" and is_on_device(args[0]):
            wanted = self.device
        if name not in MAY_MIX:
            self.refuse_mixed(name, args, kwargs)
        if name == "pad_sequence":  # it fills a new tensor, which C++ takes to be on the CPU
            return place(function(*args, **kwargs), is_on_device(args[0][0]))
        if wanted is None or name == "_parse_to" or torch.device(wanted).type == "meta":
            return function(*args, **kwargs)
        return self.moved(function(*args, **kwargs | {"device": CPU}), torch.device(wanted))

    def refuse_mixed(self, name, args, kwargs):
        """A single number may be on the CPU, and so may the indices into a device's tensor."""
        if name in ("__getitem__", "__setitem__"):
            args = args[:1] if is_on_device(args[0]) else args
        tensors = tensors_in(args, kwargs)
        on_cpu = [each for each in tensors if each.ndim and each.numel() and not is_on_device(each)]
        if on_cpu and any(is_on_device(each) and each.ndim for each in tensors):
            raise RuntimeError(f"{name} got tensors on both {self.device} and cpu")

    def attribute(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        if name in ("device", "is_cpu", "is_cuda", "is_mps") and is_on_device(tensor):
            return self.device if name == "device" else name == f"is_{self.device.type}"
        return getter(tensor)

    def to(self, tensor, *args, copy=False, **kwargs):
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], torch.Tensor) and is_on_device(args[0]):
            device = self.device
        if device is not None and device.type == "cpu":  # before the type, which may be float64
            tensor = self.moved(tensor, device)
        tensor = tensor.to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return tensor if device is None else self.moved(tensor, device)

    def moved(self, tensor, device):
        if is_on_device(tensor) == (device.type != "cpu"):
            return tensor
        copy = Move.apply(tensor, device.type != "cpu")
        return copy if device.type == "cpu" else self.kernels.placed(copy)


class Move(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, to_device):
        context.to_device = to_device
        return place(tensor.clone(), to_device)

    @staticmethod
    def backward(context, gradient):
        return place(gradient.clone(), not context.to_device), None


@contextmanager
def pretend_gpu(kind):
    """annot finds a GPU of this kind, "cuda" or "mps". It computes in fp32."""
    device = torch.device(kind, 0)
    kernels = Kernels(device)
    with ExitStack() as stack:
        for target, name, value in (
            (processes(), "device", device),
            (torch.cuda, "get_device_capability", lambda device: (6, 1)),
            # The pretence holds in this thread alone.
            (batches, "in_threads", lambda function, items, most: map(function, items)),
        ):
            stack.enter_context(patch.object(target, name, value))
        stack.enter_context(kernels)
        stack.enter_context(Calls(kernels))
        yield kernels
