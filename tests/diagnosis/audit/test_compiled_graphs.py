from workbench.core.usercode import UserCode
from workbench.diagnosis.audit.compiled_graphs import CompiledGraphs
from workbench.execution.tracers.place import Place


def test_a_backward_graph_leads_to_the_one_line_that_ran_its_forward_graph(tmp_path):
    (folder := tmp_path / "torchinductor_someone").mkdir()

    def stack(graph, *lines):
        (folder / f"{graph}.py").write_text(f"# AOT ID: ['{graph}']\n")
        generated = [Place("<string>", 5, "launcher"), Place(str(folder / f"{graph}.py"), 40, "call")]
        return [*generated, *(Place("train.py", at, "f") for at in lines)]

    forward = [stack("0_forward", 7, 30), stack("0_forward", 7, 31), stack("1_forward", 9), stack("1_forward", 12)]
    graphs = CompiledGraphs(forward, UserCode())
    assert graphs.forward_call(stack("0_backward")).line == 7
    assert [graphs.forward_call(stack(each)) for each in ("1_backward", "2_backward", "0_forward")] == [None] * 3
