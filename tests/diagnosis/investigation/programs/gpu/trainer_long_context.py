"""Trains a small Llama on long sequences with the transformers Trainer, with every seed set."""

import numpy as np
import transformers

transformers.set_seed(42)
config = transformers.LlamaConfig(
    vocab_size=64, hidden_size=512, intermediate_size=128, num_hidden_layers=2, num_attention_heads=8
)
model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
data = [{"input_ids": row, "labels": row} for row in np.random.default_rng(0).integers(64, size=(4, 2048))]
arguments = transformers.TrainingArguments("out", max_steps=2, per_device_train_batch_size=2, bf16=True, report_to=[])
transformers.Trainer(model, arguments, train_dataset=data).train()
