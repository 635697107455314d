import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

from luster.model import lean
from luster.model.packed import Branch, Tree, branch_states

TRUNK = [token % 97 for token in range(300)]
TREES = [
    Tree(TRUNK, [Branch(1, [20, 21]), Branch(129, TRUNK[:150]), Branch(300, [23])]),
    Tree([11, 12, 13], [Branch(3, TRUNK[:17])]),
]


@pytest.mark.parametrize("architecture", sorted(lean.ARCHITECTURES))
def test_states_and_adapter_gradients_are_those_of_transformers_and_peft(architecture):
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 64, "num_hidden_layers": 2, "vocab_size": 100}
    heads = {"num_attention_heads": 6, "num_key_value_heads": 2, "initializer_range": 0.2}
    backbone = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **sizes, **heads))
    for parameter in backbone.parameters():
        if parameter.dim() == 1:  # norms and biases, which start as ones and zeros
            torch.nn.init.uniform_(parameter, 0.5, 1.5)
    model = get_peft_model(backbone, LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False))
    rows = [(fork, [*tree.trunk[:fork], *tokens]) for tree in TREES for fork, tokens in tree.branches]

    def plainly():
        return torch.cat([backbone.model(torch.tensor([row])).last_hidden_state[0, at:] for at, row in rows])

    got, wanted = branch_states(model, TREES), plainly()
    torch.testing.assert_close(got, wanted, atol=1e-4, rtol=1e-4)
    trained, direction = [each for each in model.parameters() if each.requires_grad], torch.randn_like(got)
    gradients = [torch.autograd.grad(states, trained, direction) for states in (got, wanted)]
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-3)
    with model.disable_adapter(), torch.no_grad():
        torch.testing.assert_close(branch_states(model, TREES), plainly(), atol=1e-4, rtol=1e-4)
