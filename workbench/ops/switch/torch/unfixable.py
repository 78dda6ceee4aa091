"""The operations that PyTorch's mode refuses and for which we have no kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from workbench.ops.switch.route import Unfixable
from workbench.ops.switch.torch.overrides import Override

_MAX_MODE = 2  # of an EmbeddingBag


def _refused(operations: str, cause: str, when: Callable[..., bool] = lambda *_, **__: True) -> Iterator[Override]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise Unfixable(cause)

    return (Override(operation, refuse, when) for operation in operations.split())


OVERRIDES = (
    *_refused("_ctc_loss_backward _ctc_loss_backward.Tensor", "it adds with atomics. Take the loss on the CPU."),
    *_refused(
        "_embedding_bag_dense_backward",
        "with mode='max' it adds with atomics. Use Embedding and amax.",
        lambda *args: args[7] == _MAX_MODE,
    ),
    *_refused(
        "histc", "it counts with float atomics. Use bucketize and bincount.", lambda x, *_: x.is_floating_point()
    ),
    *_refused("index_reduce index_reduce_", "it combines with atomics. Use scatter_reduce."),
    *_refused("max_unpool2d max_unpool3d", "equal indices race. Use scatter."),
    *_refused("median.dim_values nanmedian.dim_values", "any of equal values may give the index. Use a stable sort."),
    *_refused("put_", "equal indices race. Use index_put_, and indexing in place of take."),
    *_refused(
        "scatter_reduce.two scatter_reduce_.two",
        "with reduce='prod' it multiplies with atomics. Sum logarithms.",
        lambda *args, **_: args[4] == "prod",
    ),
)
