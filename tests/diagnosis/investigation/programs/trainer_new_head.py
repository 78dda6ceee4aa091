"""Fine-tunes a classifier with the transformers Trainer, whose `seed` is trusted to cover everything."""

import numpy as np
import transformers

config = transformers.DistilBertConfig(vocab_size=50, dim=16, n_layers=1, n_heads=2, hidden_dim=32)
model = transformers.DistilBertForSequenceClassification(config)

rows = np.random.default_rng(0).integers(50, size=(24, 8))
data = [{"input_ids": row, "labels": int(row[0] % 2)} for row in rows]
arguments = transformers.TrainingArguments("out", max_steps=3, logging_steps=1, seed=42, report_to=[])
trainer = transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data[:8])
trainer.train()
print(trainer.evaluate())
