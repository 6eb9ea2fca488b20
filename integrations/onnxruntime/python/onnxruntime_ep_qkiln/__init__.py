"""Runs quantized ONNX models on qkiln, a plug-in execution provider for ONNX Runtime 1.24 or later.

`session("model.onnx")` opens a model. `python -m onnxruntime_ep_qkiln model.onnx` says what it gains, and why.
"""

import os
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

# The user chooses which of ONNX Runtime's packages to install, so it is imported only when it is needed.
if TYPE_CHECKING:
    from onnxruntime import InferenceSession, OrtEpDevice, SessionOptions

__all__ = ["get_ep_name", "get_ep_names", "get_library_path", "session"]

_lock = threading.Lock()
# ONNX Runtime can add a provider to a SessionOptions only once, and cannot take it out again.
_settings_added: "weakref.WeakKeyDictionary[SessionOptions, dict[str, str]]" = weakref.WeakKeyDictionary()


def get_library_path() -> str:
    """The plug-in's file, for `onnxruntime.register_execution_provider_library`."""
    path = Path(__file__).absolute().with_name("libqkiln_onnxruntime.so")
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist; install the wheel that scripts/build-wheel makes")
    return str(path)


def get_ep_name() -> str:
    """The provider's name, as `onnxruntime.get_ep_devices` gives it."""
    return "QkilnExecutionProvider"


def get_ep_names() -> list[str]:
    """The names of all providers in the plug-in. There is one."""
    return [get_ep_name()]


def session(
    model: str | bytes | os.PathLike[str],
    sess_options: "SessionOptions | None" = None,
    *,
    max_isa: str | None = None,
    cache_bytes: int | None = None,
    leave: str | Iterable[str] = (),
    profile: str | os.PathLike[str] | None = None,
    strict: bool = False,
    drop_initializers: bool = False,
) -> "InferenceSession":
    """Opens a model, from a path or its bytes, with qkiln in front of the CPU provider.

    Nodes that qkiln does not take run on the CPU provider. If qkiln fails, the session raises and does not go on
    without it.

    Args:
        sess_options: ONNX Runtime's own settings. The provider is added to this object.
        max_isa: The highest backend to use, such as "avx2". It comes before QKILN_ISA.
        cache_bytes: The limit of the cache of generated code. It comes before QKILN_CACHE_BYTES.
        leave: Operators to leave to ONNX Runtime.
        profile: A CSV file that gets each layer's time when the session is destroyed.
        strict: Refuse the model if an integer convolution or product would be left.
        drop_initializers: Let ONNX Runtime free the weights that qkiln has copied. `add_initializer` then has no
            effect on them.
    """
    _check_onnxruntime()
    import onnxruntime as ort

    given = {
        "max_isa": max_isa,
        "cache_bytes": cache_bytes,
        "leave": leave if isinstance(leave, str) else ",".join(leave),
        "profile": profile and os.fspath(profile),
        "strict": strict,
        "drop_initializers": drop_initializers,
    }
    options = sess_options or ort.SessionOptions()
    with _lock:
        _add_provider(options, {name: str(value) for name, value in given.items() if value not in (None, "")})
    # Passing `providers` here would drop the plug-in, and so would the fallback after an error.
    opened = ort.InferenceSession(model, options, enable_fallback=False)
    if get_ep_name() not in opened.get_providers():
        raise RuntimeError(f"ONNX Runtime opened the model without qkiln, on {', '.join(opened.get_providers())}")
    return opened


def _check_onnxruntime() -> None:
    advice = "qkiln needs ONNX Runtime 1.24 or later: pip install --upgrade onnxruntime"
    try:
        import onnxruntime as ort
    except ModuleNotFoundError as error:
        raise ImportError(advice) from error
    if tuple(map(int, ort.__version__.split(".")[:2])) < (1, 24):
        raise ImportError(f"{advice}. This is {ort.__version__}")


def _devices() -> "list[OrtEpDevice]":
    """Registers the library, unless the program has registered this one or its own build."""
    import onnxruntime as ort

    if all(device.ep_name != get_ep_name() for device in ort.get_ep_devices()):
        ort.register_execution_provider_library("qkiln", get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == get_ep_name()]


def _add_provider(options: "SessionOptions", settings: dict[str, str]) -> None:
    if options not in _settings_added:
        options.add_provider_for_devices(_devices(), settings)
        _settings_added[options] = settings
    elif _settings_added[options] != settings:
        raise ValueError(f"these SessionOptions already hold qkiln with {_settings_added[options]}; make new ones")
