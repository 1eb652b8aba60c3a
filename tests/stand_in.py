"""A stand-in for a GPU. Its tensors lie in the CPU's memory, and obey a GPU's rules."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda")

_READING = {"item", "tolist", "__float__", "__int__", "__bool__", "__index__", "nonzero"}
_NUMPY = {"numpy", "__array__"}
_INDEXING = {"__getitem__", "__setitem__"}  # a GPU's tensor takes indices from the host
_CROSSING = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "_parse_to"}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


class StandIn(TorchFunctionMode):
    """`waits` counts each time that the host would wait for the device, or copy to it."""

    waits = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = dict(options or {}), function.__name__
        if name == "__get__" and function.__self__.__name__ == "device":
            return GPU if is_on_gpu(arguments[0]) else function(*arguments)
        if name in ("to", "cpu"):
            return self._moved(
                *arguments, **options, **({"device": "cpu"} if name == "cpu" else {})
            )
        if name in ("__get__", "untyped_storage", *_CROSSING):
            return function(*arguments, **options)
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor)]
        is_there = any(map(is_on_gpu, tensors))
        # A tensor of no dimensions may stay on the host, as a plain number does.
        strays = [tensor for tensor in tensors if tensor.ndim and not is_on_gpu(tensor)]
        if is_there and name in _INDEXING and is_on_gpu(arguments[0]):
            self.waits += len(strays)
            strays = [tensor for tensor in strays if any(tensor is x for x in arguments[2:])]
        if is_there and (strays or name in _NUMPY):
            raise RuntimeError(f"{name} mixes the host and the GPU")
        self.waits += is_there and name in _READING
        if options.get("device") is not None:
            is_there, options["device"] = torch.device(options["device"]).type == "cuda", "cpu"
            self.waits += is_there and name in ("tensor", "as_tensor")
        generator = options.get("generator")
        if generator and (type(generator) is _GpuGenerator) != is_there:
            raise RuntimeError(f"{name} has a generator of another device")
        return _marked(function(*arguments, **options), is_there, tensors)

    def _moved(self, tensor, *arguments, copy=False, **options):
        device, dtype, *_ = torch._C._nn._parse_to(*arguments, **options)
        is_there = is_on_gpu(tensor) if device is None else device.type == "cuda"
        self.waits += (crosses := is_there != is_on_gpu(tensor))
        return _marked(tensor.to(dtype or tensor.dtype, copy=copy or crosses), is_there, [tensor])


def _marked(result, is_there, inputs):
    for tensor in tree_leaves(result) if is_there else ():
        if isinstance(tensor, torch.Tensor) and not any(tensor is each for each in inputs):
            tensor.untyped_storage().is_on_gpu = True
    return result


class _GpuGenerator(torch.Generator):
    pass


class _AnyGenerator(type(torch.Generator)):
    def __call__(cls, device="cpu"):
        return _GpuGenerator() if torch.device(device).type == "cuda" else cls.__base__()


@contextmanager
def stand_in(free_bytes=10**9, cached_bytes=0):
    facts = {
        "mem_get_info": lambda *_: (free_bytes, 10**10),
        "memory_reserved": lambda *_: cached_bytes,
        "memory_allocated": lambda *_: 0,
        "is_bf16_supported": lambda **_: False,
        "synchronize": lambda: None,
    }
    generator = _AnyGenerator("Generator", (torch.Generator,), {})
    with patch.multiple(torch.cuda, **facts), patch("torch.Generator", generator), StandIn() as gpu:
        yield gpu
