"""Which differences between operations count, and what is said of them."""

import itertools

import numpy as np
import pytest

import workbench as wb

torch = pytest.importorskip("torch")


def compared(a, b=None):
    """Nothing but the operations is recorded. Each function is told which run it is."""
    for run, (folder, work) in enumerate([("a", a), ("b", b or a)]):
        torch.manual_seed(run)
        with wb.record(folder, "operation"):
            work(run)
    return wb.compare_runs("a", "b")


@pytest.mark.parametrize("is_used", [False, True])
def test_unseeded_weights_count_unless_they_are_overwritten_first(device, is_used):
    def work(_):
        layer = torch.nn.Linear(4, 4)
        torch.nn.init.trunc_normal_(layer.weight, a=-1, b=1)
        layer.to(device).double()
        with torch.no_grad():
            layer.weight[:2] = 1
            layer.weight[2 : 3 if is_used else 4] = 2
            layer.bias.zero_()
        (torch.ones(4, device=device).double() @ layer.weight).sum().item()

    gap = compared(work)
    assert gap.equal != is_used, gap
    assert not is_used or "draws from a generator in another state" in gap.summary


def test_a_value_that_leaves_through_numpy_counts():
    assert compared(lambda _: torch.rand(3).numpy()).first.operation == "aten.rand"


def test_writing_one_part_again_and_again_does_not_overwrite_the_rest():
    def work(_):
        x = torch.rand(3)
        for _ in range(5):
            x[0] = 0
        x.numpy()

    assert not compared(work).equal


def test_a_difference_that_is_read_counts_though_it_changes_nothing():
    assert not compared(lambda _: (torch.rand(3) < 2).all().item()).equal


def test_memory_from_empty_counts_only_where_it_is_read(device):
    def work(run, is_read):
        buffer = torch.empty(64, device=device)
        with torch._C._DisableTorchDispatch():  # as what an earlier owner left there
            buffer.fill_(run)
        buffer[: 32 if is_read else 64] = 1
        torch.zeros_like(buffer)
        return buffer.sum()

    runs = itertools.count()
    assert wb.compare_runs(*[lambda: work(next(runs), False)] * 2).equal
    first = wb.compare_runs(*[lambda: work(next(runs), True)] * 2).first
    assert (first.text, first.inputs_equal) == ("buffer = torch.empty(64, device=device)", False)


def test_a_buffer_that_is_filled_by_index_is_not_read_early():
    def work(run):
        buffer = torch.empty(4)
        buffer.numpy()[:] = run
        for half in ([0, 1], [2, 3]):
            buffer[half] = 5.0
        buffer.sum().item()

    assert compared(work).equal


@pytest.mark.parametrize(
    ("work", "words"),
    [
        (lambda run: torch.ones(3) * (run + 2), "other Python numbers"),
        (lambda run: torch.tensor([run, 1]).sum(), "from Python or NumPy"),
        (lambda run: torch.frombuffer(bytearray([run]), dtype=torch.uint8) + 1, "outside PyTorch"),
        (lambda run: torch.arange(5.0)[run].item(), "another part"),
        (lambda run: (torch.ones(3).sin() if run else torch.ones(3).cos()).numpy(), "only `a` calls `aten.cos`"),
        (lambda run: torch.ones(3).add_(1).numpy() if run else torch.ones(3).numpy(), "only `b` calls `aten.add_`"),
    ],
)
def test_it_says_how_the_difference_enters(work, words):
    assert words in compared(work).summary


def test_an_operation_that_varies_has_equal_inputs():
    library, results = torch.library.Library("recorded", "DEF"), itertools.count()
    library.define("vary(Tensor x) -> Tensor")
    library.impl("vary", lambda x: torch.from_numpy(x.numpy() + np.float32(next(results))), "CPU")
    first = compared(lambda _: torch.ops.recorded.vary(torch.ones(3)).sum()).first
    assert (first.operation, first.inputs_equal) == ("recorded.vary", True)


@pytest.mark.gpu
def test_atomics_on_the_gpu_are_found_with_equal_inputs():
    index, values = torch.randint(4, (1 << 22,), device="cuda"), torch.randn(1 << 22, device="cuda")
    gap = compared(lambda _: [torch.zeros(4, device="cuda").index_add_(0, index, values) for _ in range(20)])
    assert (gap.first.operation, gap.first.inputs_equal) == ("aten.index_add_", True)


def test_an_inserted_operation_is_not_taken_for_its_neighbour():
    def work(x, is_checked):
        y = x + 1
        if is_checked:
            (x + 2).sum().item()
        return y + 3

    gap = wb.compare_runs(lambda x: work(x, False), lambda x: work(x, True), args=(torch.ones(3),))
    assert gap.equal
    assert "only one run has" in gap.notes[-1]


def test_another_route_is_named_where_its_result_differs():
    def work(x, activation):
        return activation(x * 2).sum()

    gap = wb.compare_runs(lambda x: work(x, torch.tanh), lambda x: work(x, torch.sigmoid), args=(torch.ones(3),))
    assert (gap.first.operation, gap.first.text) == ("aten.tanh", "return activation(x * 2).sum()")


def test_workspaces_and_copies_under_way_are_no_differences(device):
    def work(_):
        torch.manual_seed(0)
        x = torch.randn(2, 4, 33, 16, device=device, dtype=torch.bfloat16, requires_grad=True)
        torch.nn.functional.scaled_dot_product_attention(x, x, x).sum().backward()
        image = torch.randn(4, 3, 8, 8, device=device, requires_grad=True)
        torch.nn.BatchNorm2d(3).to(device)(image).square().sum().backward()
        torch.nn.LSTM(8, 8).to(device)(image[0])[0].sum().backward()
        torch.baddbmm(torch.empty(3, 8, 8, device=device), image[0], image[1], beta=0).to("cpu", non_blocking=True)

    gap = compared(work)
    assert gap.equal, gap


def test_unusual_tensors_do_not_end_the_recording(device, capfd):
    def work(_):
        z = torch.ones(3, 3, dtype=torch.complex64, device=device)
        (z.conj() * z).to_sparse().sum()
        torch.ones([2] * 9, device=device).permute(*range(8, -1, -1)).sum()
        torch.quantize_per_tensor(torch.ones(4), 0.1, 0, torch.qint8).dequantize()
        torch.func.jvp(torch.sin, (z.real,), (z.imag,))
        torch.ones(0, device=device).sum(), torch.ones(3, device="meta") + 1
        torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged).sin()
        torch.ones(4, device=device).to(torch.float8_e4m3fn).float().resize_(64)

    assert compared(work).equal
    assert "workbench" not in capfd.readouterr().err


def test_the_compilers_own_operations_are_left_out():
    """A second run, with a warm cache, would not have them."""

    def work(_):
        with torch._guards.compile_context(torch._guards.CompileContext(None)):
            torch.rand(3).numpy()
        torch.ones(3).numpy()

    assert compared(work).equal


@pytest.mark.slow
def test_the_recorder_is_not_compiled_where_the_compiler_gives_up_on_a_function():
    def draw():
        for _ in range(2):
            torch._dynamo.graph_break()
            torch.rand(3).numpy()

    def work(_):
        torch._dynamo.reset()
        torch._dynamo.utils.counters.clear()
        torch.compile(draw, backend="eager")()
        frames_compiled.append(torch._dynamo.utils.counters["frames"]["total"])

    frames_compiled = []
    work(0)
    assert compared(work).first.operation == "aten.rand"
    assert frames_compiled == [1, 1, 1]
