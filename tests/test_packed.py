import pytest
import torch

from luster.model import packed
from luster.model.attention import by_blocks
from luster.model.backbone import load_backbone
from luster.model.packed import Branch, Tree, branch_states

TREES = [
    Tree([5, 6, 7, 8, 9, 10], [Branch(2, [20, 21, 22]), Branch(6, [23]), Branch(6, list(range(30, 100)))]),
    Tree([11, 12, 13], [Branch(1, [24, 25])]),
]


def one_by_one(model):
    rows = [(fork, [*tree.trunk[:fork], *tokens]) for tree in TREES for fork, tokens in tree.branches]
    return torch.cat(
        [model.base_model(torch.tensor([row])).last_hidden_state[0, fork:] for fork, row in rows]
    )


def assert_same_states_and_gradients(model):
    weight = model.get_input_embeddings().weight
    got, wanted = branch_states(model, TREES), one_by_one(model)
    torch.testing.assert_close(got, wanted, atol=1e-5, rtol=1e-4)
    gradients = [torch.autograd.grad(states[:, 0].sum(), weight)[0] for states in (got, wanted)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "phi3", "gpt2", "gpt_neox"])
def test_a_tree_gives_what_its_rows_give(tiny_backbone, architecture):
    assert_same_states_and_gradients(load_backbone(str(tiny_backbone(architecture)))[0])


@pytest.mark.parametrize("architecture", ["llama", "phi3"])
def test_a_gpus_padded_blocks_give_the_same(tiny_backbone, monkeypatch, architecture):
    monkeypatch.setattr("luster.model.attention._BLOCKS", 2)
    monkeypatch.setattr(packed, "_attention", lambda m, *row: by_blocks(*row, m.device, m.dtype))
    assert_same_states_and_gradients(load_backbone(str(tiny_backbone(architecture)))[0])


@pytest.mark.parametrize("architecture", ["llama", "phi3"])
def test_bf16_stays_close(tiny_backbone, architecture):
    model = load_backbone(str(tiny_backbone(architecture)))[0]
    wanted = one_by_one(model)
    with torch.autocast("cpu", torch.bfloat16):
        got = branch_states(model.bfloat16(), TREES)
    got.float().square().sum().backward()
    torch.testing.assert_close(got.float(), wanted, atol=0.1, rtol=0)
    assert model.get_input_embeddings().weight.grad.isfinite().all()
