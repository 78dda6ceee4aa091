"""Llama from transformers, in bfloat16. The gradient of fused attention is summed with atomics."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 2, "num_attention_heads": 8}
model = LlamaForCausalLM(LlamaConfig(vocab_size=2000, **sizes)).to("cuda", torch.bfloat16)
tokens = torch.randint(2000, (4, 2048), device="cuda")
model(tokens, labels=tokens).loss.backward()
print([each.grad.double().sum().item() for each in model.parameters()])
