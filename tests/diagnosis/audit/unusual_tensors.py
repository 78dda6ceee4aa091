"""Sound PyTorch code, on tensors that are not plain memory. Each function takes a batch of 8 × 8 floats."""

import warnings

import torch
from torch import func, nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def energy(x):
    scaled = x.abs() * x * torch.empty(8, device=x.device).fill_(2)
    return scaled.sin().sum()


def shifted_sine(x):
    sine = x.sin()
    return sine + 1


@case
def gradient_penalty(x):
    x = x.clone().requires_grad_()
    (gradient,) = torch.autograd.grad((x.abs() * x).sum(), x, create_graph=True)
    gradient.square().sum().backward()
    return x.grad


@case
def zero_tensor(x):
    x = x.clone().requires_grad_()
    (zeros,) = torch.autograd.grad(x.sgn().sum(), x)
    return zeros, zeros * x.detach(), x.detach() + zeros, torch.cat([zeros, x.detach()], 1)


@case
def second_derivative_of_a_scaled_sum(x):
    x, y = x.clone().requires_grad_(), x.flip(0).requires_grad_()
    gradients = torch.autograd.grad(torch.add(x, y, alpha=2).abs().sum(), (x, y), create_graph=True)
    return torch.autograd.grad(sum(each.abs().square().sum() for each in gradients), (x, y))


@case
def jvp(x):
    return func.jvp(lambda y: (y * x + 2) @ x.T, (x,), (torch.ones_like(x),))


@case
def dual_numbers(x):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.clone(), torch.ones_like(x))
        return tuple(forward_ad.unpack_dual(torch.atan2(dual, x + 1) * x))


@case
def hessian(x):
    return func.vmap(func.hessian(energy))(x), torch.autograd.functional.hessian(energy, x[0], vectorize=True)


@case
def per_sample_gradients(x):
    return func.vmap(func.grad(energy))(x), func.vmap(func.jacrev(torch.tanh))(x)


@case
def functionalized(x):
    def in_place(y):
        copy = y.clone()
        copy[:, 0].add_(1)
        return copy * 2

    return func.functionalize(in_place)(x)


@case
def quantized(x):
    rows = torch.quantize_per_tensor(x.cpu(), 0.1, 64, torch.quint8)
    scales, zeros = torch.full((8,), 0.1), torch.zeros(8, dtype=torch.long)
    columns = torch.quantize_per_channel(x.cpu(), scales, zeros, 1, torch.qint8)
    nibbles = torch.quantize_per_tensor(x.cpu(), 0.5, 8, torch.quint4x2)
    layer = torch.ao.nn.quantized.Linear(8, 8)
    layer.set_weight_bias(torch.quantize_per_tensor(torch.eye(8), 0.5, 0, torch.qint8), None)
    return layer(rows.relu()).dequantize(), columns.dequantize(), nibbles.dequantize(), rows


@case
def sparse(x):
    coo, csr = x.relu().to_sparse(), x.relu().to_sparse_csr()
    return (coo + coo).coalesce().to_dense(), (csr * 2).to_dense(), csr.to_sparse_csc(), coo.mul_(2)


@case
def nested(x):
    rows = [x[0, :3, None], x[1, :5, None]]
    strided, jagged = (torch.nested.nested_tensor(rows, layout=each) for each in (torch.strided, torch.jagged))
    return x * 2, (strided * 2).to_padded_tensor(0), (jagged.sin() + jagged).values(), strided


@case
def mkldnn(x):
    return x.cpu().to_mkldnn().relu().to_dense()


@case
def meta(x):
    with torch.device("meta"):
        shape = nn.Linear(8, 3)(torch.ones(len(x), 8))
    return x * shape.shape[1], shape


@case
def fake(x):
    on_the_host = x.cpu()
    with FakeTensorMode() as mode:
        shape = torch.empty(len(x), 8) @ mode.from_tensor(on_the_host).T
    return x * (shape + 1).dim()


@case
def traced(x):
    graph = make_fx(shifted_sine)(x)
    return graph(x) * len(graph.graph.nodes)


@case
def traced_by_jit(x):
    module = torch.jit.trace(shifted_sine, x, check_trace=False)
    return module(x) * len(list(module.graph.nodes()))


@case
def conjugates(x):
    z = torch.complex(x, x.flip(1)).conj()
    return z * z, z.imag + 1, z @ z.T, z.clone(), torch.linalg.pinv(z, hermitian=True), torch.linalg.pinv(z)


@case
def freed_storage(x):
    shard = x.clone()
    shard.untyped_storage().resize_(0)
    return torch.ones_like(shard) + x


@case
def resized(x):
    out = x.new_ones(1)
    return torch.add(x, 1, out=out.resize_(0))


class Pair(torch.Tensor):
    """A wrapper, as a DTensor is: it has no memory of its own."""

    @staticmethod
    def __new__(cls, one, other):
        return cls._make_wrapper_subclass(cls, one.shape, dtype=one.dtype, device=one.device)

    def __init__(self, one, other):
        self.one, self.other = one, other

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        halves = (tree_map_only(Pair, lambda pair, name=name: getattr(pair, name), args) for name in ("one", "other"))
        return Pair(*(operation(*half, **kwargs or {}) for half in halves))


@case
def wrapper_subclass(x):
    pair = Pair(x, -x).exp() * x
    return pair.one, pair.other


class Tagged(torch.Tensor):
    pass


@case
def plain_subclass(x):
    return (x.as_subclass(Tagged).exp() * 2).as_subclass(torch.Tensor)


class Sines(TorchFunctionMode):
    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.count += "sin" in str(function)
        return function(*args, **kwargs or {})


@case
def own_modes(x):
    with FlopCounterMode(display=False) as flops, Sines() as sines:
        y = x.sin() @ torch.ones(8, 8, device=x.device)
    return y * sines.count * (flops.get_total_flops() // len(x))


@case
def inference_mode(x):
    with torch.inference_mode():
        y = nn.functional.layer_norm(x.reshape(len(x), 2, 4).to(torch.float64), (4,)).contiguous()
        return y.flatten(1).clone()


def everything(x):
    with warnings.catch_warnings(action="ignore"):  # that some of these are in beta, or deprecated
        return {name: function(x) for name, function in CASES.items()}
