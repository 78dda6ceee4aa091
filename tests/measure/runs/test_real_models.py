"""Faults planted in real models of transformers and torchvision."""

import copy

import pytest

import workbench as wb

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow


class Llama:
    suspect = "model.layers.2.post_attention_layernorm"

    def __init__(self, **options):
        transformers = pytest.importorskip("transformers")
        sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 4, "num_attention_heads": 4}
        config = transformers.LlamaConfig(**sizes, vocab_size=500, use_cache=False, **options)
        self.model = transformers.LlamaForCausalLM(config)

    def loss(self, model, data, device):
        tokens = torch.randint(500, (4, 64), generator=data).to(device)
        return model(tokens, labels=tokens).loss

    def plant_bug(self):
        self.model.get_submodule(self.suspect).variance_epsilon = 1e-3


class ResNet:
    suspect = "layer2.0.bn1"

    def __init__(self):
        self.model = pytest.importorskip("torchvision").models.resnet18(num_classes=10)
        self.model.fc = torch.nn.Sequential(torch.nn.Dropout(0.0), self.model.fc)

    def loss(self, model, data, device):
        images, labels = torch.randn(8, 3, 64, 64, generator=data), torch.randint(10, (8,), generator=data)
        return torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))

    def plant_bug(self):
        self.model.get_submodule(self.suspect).eps = 1.0


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)


def train(folder, make, device, *, steps=3, bug_at=None, wrap=lambda model: model, resume=None, lost=None):
    torch.manual_seed(0)
    case = make()
    model, data = case.model.to(device).train(), torch.Generator().manual_seed(0)
    optimizer, scaler = (
        torch.optim.AdamW(model.parameters(), 1e-4),
        torch.amp.GradScaler(device, 4.0, growth_interval=2),
    )
    parts = {"model": model, "optimizer": optimizer, "scaler": scaler}
    parts["scheduler"] = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10)
    generators, saved, call = torch.cuda if device == "cuda" else torch, None, wrap(model)
    if resume:
        for name in parts.keys() - {lost}:
            parts[name].load_state_dict(copy.deepcopy(resume[name]))
        optimizer.param_groups[0]["lr"] = resume["optimizer"]["param_groups"][0]["lr"]
        data.set_state(data.get_state() if lost == "data order" else resume["data order"])
        generators.set_rng_state(generators.get_rng_state() if lost == "generator" else resume["generator"])
    with wb.record(folder), torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        for step in range(2 if resume else 0, steps):
            if step == 2 and not resume:
                saved = copy.deepcopy({name: part.state_dict() for name, part in parts.items()})
                saved |= {"data order": data.get_state(), "generator": generators.get_rng_state()}
            if step == bug_at:
                case.plant_bug()
            scaler.scale(case.loss(call, data, device)).backward()
            scaler.step(optimizer), scaler.update(), optimizer.zero_grad(), parts["scheduler"].step()
    return saved


@pytest.mark.parametrize("make", [Llama, ResNet])
def test_a_fault_at_a_late_step(device, make):
    steps = 40 if device == "cuda" else 6
    train("a", make, device, steps=steps), train("b", make, device, steps=steps, bug_at=steps - 3)
    gap = wb.compare_runs("a", "b")
    print(gap.summary)
    assert (gap.first.step, gap.first.module, gap.first.inputs_equal) == (steps - 3, make.suspect, True)
    assert gap.first.library_line.startswith(("transformers/models/llama", "torchvision/models/resnet"))


@pytest.mark.parametrize("make", [Llama, ResNet])
def test_a_resume_that_loses_each_kind_of_state(device, make):
    def with_dropout():
        case = Llama(attention_dropout=0.1) if make is Llama else ResNet()
        for module in case.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0.1
        return case

    saved = train("whole", with_dropout, device, steps=5)
    for lost in (None, "data order", "generator", "optimizer", "scheduler", "scaler"):
        train(f"{lost}", with_dropout, device, steps=5, resume=saved, lost=lost)
        gap = wb.compare_runs("whole", f"{lost}")
        print(gap.summary)
        assert (gap.resumed_at, gap.equal, gap.not_restored) == (2, not lost, [lost] if lost else []), gap


def assert_only_the_bug_jumps(module):
    sound, faulty = wb.compare_runs("a", "sound"), wb.compare_runs("a", "faulty")
    print(sound.summary, faulty.summary, sep="\n")
    assert (sound.equal, sound.beyond_rounding) == (False, None), sound
    assert (faulty.beyond_rounding.step, faulty.beyond_rounding.module) == (0, module), faulty


def test_another_attention_is_rounding(device):
    train("a", Llama, device)
    for folder, bug_at in (("sound", None), ("faulty", 0)):
        train(folder, lambda: Llama(attn_implementation="eager"), device, bug_at=bug_at)
    assert_only_the_bug_jumps(Llama.suspect)


@pytest.mark.gpu
@pytest.mark.parametrize("make", [Llama, ResNet])
def test_eager_against_compiled(make):
    def compiled(model):
        torch._dynamo.reset()
        return torch.compile(model)

    train("a", make, "cuda")
    for folder, bug_at in (("sound", None), ("faulty", 0)):
        train(folder, make, "cuda", bug_at=bug_at, wrap=compiled)
    assert_only_the_bug_jumps("LlamaForCausalLM" if make is Llama else "ResNet")


@pytest.mark.gpu
@pytest.mark.parametrize("make", [Llama, ResNet])
def test_the_gpu_against_the_cpu(make):
    train("a", make, "cpu"), train("sound", make, "cuda"), train("faulty", make, "cuda", bug_at=0)
    assert_only_the_bug_jumps(make.suspect)
