"""Models that heed their mask, and those that do not. Whole numbers keep their sums exact in any order."""

import numpy as np
import pytest

import workbench as wb

TABLE = np.random.default_rng(0).integers(1, 1000, (16, 8)).astype(float)
IDS = np.random.default_rng(1).integers(1, 16, (4, 8))
RIGHT = np.arange(8) < np.array([[8], [3], [6], [1]])
MASKS = {"none": np.ones_like(RIGHT), "right": RIGHT, "left": RIGHT[:, ::-1].copy()}


def pooled(ids, mask):
    return (TABLE[ids] * mask[..., None]).sum(1)


def causal(ids, attention_mask):
    return (TABLE[ids] * attention_mask[..., None]).cumsum(1) + TABLE[ids]


def with_pairs(ids, key_padding_mask):
    values = TABLE[ids, 0] * (1 - key_padding_mask)
    return values[:, :, None] + values[:, None, :] + values.sum(1)[:, None, None]


def first_token(ids, mask):
    return TABLE[ids[np.arange(len(ids)), mask.argmax(1)]]


def checked(fn, mask):
    mask = 1 - mask if fn is with_pairs else mask
    return wb.invariance(fn, (IDS * mask if fn is not with_pairs else IDS, mask), batch_axis=(0, 0), progress=False)


@pytest.mark.parametrize("padding", MASKS)
@pytest.mark.parametrize("fn", [pooled, causal, with_pairs, first_token])
def test_a_model_that_heeds_its_mask_is_invariant(fn, padding):
    found = checked(fn, MASKS[padding].astype(int))
    assert found.invariant, found.table.filter(dependence="padding").rows()
    assert found.table.filter(dependence="padding", status="same").height >= 3


@pytest.mark.parametrize("padding", MASKS)
@pytest.mark.parametrize(
    "fn",
    [
        lambda ids, mask: TABLE[ids].sum(1),
        lambda ids, mask: TABLE[ids].cumsum(1),
        lambda ids, mask: pooled(ids, mask) / ids.shape[1],
    ],
    ids=["pooled", "causal", "divides by the length"],
)
def test_one_that_does_not_depends_on_padding(fn, padding):
    assert checked(fn, MASKS[padding].astype(int)).depends_on == ["padding"]


def test_without_a_mask_padding_is_not_mentioned():
    found = wb.invariance(lambda ids, weights: TABLE[ids].sum(1), (IDS, RIGHT), batch_axis=(0, 0), progress=False)
    assert found.invariant
    assert "padding" not in [*found.summary.split(), *found.plot_trials().data[0].y]


def test_a_fixed_length_leaves_the_other_trials():
    def fixed(ids, mask):
        return TABLE[ids].reshape(len(ids), 64)[:, :5].sum(1)

    statuses = checked(fixed, MASKS["left"].astype(int)).table.filter(dependence="padding")["status"].to_list()
    assert statuses == ["not run"] * 3 + ["differs"]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("heeds", [True, False])
def test_a_llama(heeds, device):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, vocab_size=16)).eval().to(device)

    @torch.no_grad()
    def logits(input_ids, attention_mask):
        return model(input_ids, attention_mask if heeds else None).logits

    tokens = {"input_ids": torch.tensor(IDS).to(device), "attention_mask": torch.tensor(MASKS["left"]).to(device)}
    trials = wb.invariance(logits, kwargs=tokens, progress=False).table
    assert trials.filter(trial="other values under the padding")["status"].item() == ("same" if heeds else "differs")
