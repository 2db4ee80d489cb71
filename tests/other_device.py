"""A second device, simulated on the CPU. It refuses what a GPU refuses, and records what reaches the host."""

from numbers import Integral

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

FACTORISATIONS = {"linalg_cholesky", "linalg_cholesky_ex", "cholesky_inverse"}


class Away(Tensor):
    """A tensor on the other device."""

    __torch_function__ = torch._C._disabled_torch_function_impl


class WrongDevice(Exception):
    """Not a RuntimeError, which the package might catch."""


class OtherDevice(TorchFunctionMode):
    """Within it, `device="cuda"` works."""

    def __init__(self):
        super().__init__()
        self.fetched = []  # the shapes that were copied to the host
        self.factorised = []  # each matrix's size, and whether it was on the device

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, dict(keywords or {})
        tensors = [leaf for leaf in _leaves([*arguments, *keywords.values()]) if isinstance(leaf, Tensor)]
        is_away = any(isinstance(tensor, Away) for tensor in tensors)
        if name in FACTORISATIONS:
            self.factorised.append((arguments[0].shape[-1], is_away))
        if name == "to":
            return self._moved(arguments[0], *torch._C._nn._parse_to(*arguments[1:], **keywords)[:2], tensors[1:])
        if name == "cpu":
            return self._moved(arguments[0], torch.device("cpu"), None, [])
        if keywords.get("device") is not None:
            device = _named(keywords.pop("device"))
            return self._moved(function(*arguments, **keywords), device, None, [])
        if not is_away:
            return function(*arguments, **keywords)
        if name == "__get__" and (attribute := function.__self__.__name__) in ("device", "is_cpu", "is_cuda"):
            return {"device": torch.device("cuda", 0), "is_cpu": False, "is_cuda": True}[attribute]
        if name in ("numpy", "__array__"):
            raise WrongDevice("NumPy cannot read a tensor on the device")
        _refuse_mixing(name, arguments, tensors)
        return _away(function(*arguments, **keywords))

    def _moved(self, tensor, device, dtype, like):
        is_away = isinstance(tensor, Away)
        goes_away = isinstance(like[0], Away) if like else is_away if device is None else device.type != "cpu"
        if is_away and not goes_away:
            self.fetched.append(tuple(tensor.shape))
        moved = tensor.to(dtype or tensor.dtype, copy=is_away != goes_away)
        return _away(moved) if goes_away else moved.as_subclass(Tensor) if is_away else moved


def _named(device):
    return torch.device("cuda", device) if isinstance(device, int) else torch.device(device)


def _leaves(values):
    return [leaf for value in values for leaf in (value if type(value) in (list, tuple) else [value])]


def _away(result):
    if isinstance(result, tuple | list) and result and isinstance(result[0], Tensor):
        return type(result)([_away(each) for each in result])
    return result.as_subclass(Away) if type(result) is Tensor else result


def _refuse_mixing(name, arguments, tensors):
    """The host may supply indexes, single numbers, and the data of a new tensor or of a slice."""
    if name in ("__getitem__", "__setitem__", "new_tensor"):
        is_copy = all(isinstance(index, Integral | slice) for index in _leaves([arguments[1]]))
        tensors = [arguments[0], *(value for value in arguments[2:] if isinstance(value, Tensor) and not is_copy)]
    if any(not isinstance(tensor, Away) and tensor.dim() for tensor in tensors):
        raise WrongDevice(f"{name} got tensors on both devices")
