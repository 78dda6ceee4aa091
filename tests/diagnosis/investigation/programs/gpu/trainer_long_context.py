"""Trains a small Llama on long sequences with the transformers Trainer, with every seed set."""

import numpy as np
import transformers

transformers.set_seed(42)
config = transformers.LlamaConfig(
    vocab_size=64, hidden_size=128, intermediate_size=128, num_hidden_layers=1, num_attention_heads=2
)
model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
data = [{"input_ids": row, "labels": row} for row in np.random.default_rng(0).integers(64, size=(2, 2048))]
arguments = transformers.TrainingArguments("out", max_steps=2, per_device_train_batch_size=1, report_to=[])
transformers.Trainer(model, arguments, train_dataset=data).train()
