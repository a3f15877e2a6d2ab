"""A function of the data lane, in processes of its own.

Python's lock would keep threads to one core, and they would share the generators that each call
seeds. A process is started whenever all are busy, so there are as many as calls at once.
"""

import io
import os
import pickle
import signal
import socket
import subprocess
import sys
import traceback
import weakref
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from .calls import Request
from .function import Function
from .ranks import Share


def tensor_of(data: bytearray, dtype: torch.dtype, shape: torch.Size) -> torch.Tensor:
    if not data:
        return torch.empty(shape, dtype=dtype)
    return torch.frombuffer(data, dtype=dtype).view(shape)


class Packer(pickle.Pickler):
    """PyTorch's own way is slow, and sends all the memory that a view lies in."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return NotImplemented
        data = bytearray(value.numel() * value.element_size())
        if data:
            torch.frombuffer(data, dtype=value.dtype).view(value.shape).copy_(value.detach())
        return tensor_of, (data, value.dtype, value.shape)


def send(connection: Connection, message: object) -> None:
    packed = io.BytesIO()
    Packer(packed).dump(message)
    connection.send_bytes(packed.getbuffer())


class Worker:
    def __init__(self, options: dict[str, Any], seed: int) -> None:
        ours, theirs = socket.socketpair()
        folder = str(Path(__file__).parents[1])
        script = f"import sys; sys.path[0] = {folder!r}; from {__name__} import serve; serve()"
        alone = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        # A stop signal may reach the whole group of processes, and the step must still end.
        stops = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
        before = signal.pthread_sigmask(signal.SIG_BLOCK, stops)
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-c", script, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ | alone,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
            theirs.close()
        self.connection = Connection(ours.detach())
        weakref.finalize(self, self.process.kill)
        send(self.connection, (options, seed))

    def call(self, request: Request) -> list[object]:
        try:
            send(self.connection, request)
            outputs: list[object] | str = self.connection.recv()
        except (EOFError, OSError):
            raise RuntimeError(f"its process ended with status {self.process.wait()}") from None
        if isinstance(outputs, str):
            raise RuntimeError(outputs)
        return outputs


class Workers(Function):
    """It loads the function itself too, to tell its mistakes at once, and to know its code."""

    def __init__(self, options: dict[str, Any], seed: int) -> None:
        super().__init__(options, seed)
        self.start = options, seed
        self.idle: list[Worker] = []

    def call(self, request: Request, share: Share | None) -> list[object]:
        self.own_signature.arguments(request)
        try:
            worker = self.idle.pop()
        except IndexError:
            worker = Worker(*self.start)
        outputs = worker.call(request)
        self.idle.append(worker)
        return outputs


def users_traceback(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return (
        "in its process:\n"
        + "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    )


def serve() -> None:
    """A worker's life, which ends when flowrun's end of the connection closes."""
    connection = Connection(int(sys.argv[1]))
    torch.set_grad_enabled(False)
    function = Function(*connection.recv())
    try:
        while True:
            request = connection.recv()
            request.owns_wires = True
            try:
                send(connection, function.call(request, None))
            except Exception as error:
                send(connection, users_traceback(error))
    except (EOFError, OSError):
        return
