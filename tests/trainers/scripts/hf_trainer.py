"""Fine-tunes a small BERT with the transformers Trainer. With --faulty, an unused layer is made before the seed."""

import argparse
import logging

import numpy as np
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments, set_seed

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", default="out")
parser.add_argument("--faulty", action="store_true")
options = parser.parse_args()
logging.basicConfig(level=logging.INFO, format="%(asctime)s - %(levelname)s - %(name)s - %(message)s")

adapter = torch.nn.Linear(32, 4) if options.faulty else None
set_seed(0)
config = BertConfig(vocab_size=100, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
model = BertForSequenceClassification(config)
model.adapter = adapter or torch.nn.Linear(32, 4)
tokens = np.random.default_rng(0).integers(100, size=(64, 12))
data = [{"input_ids": row, "labels": int(row[0] % 2)} for row in tokens]

arguments = TrainingArguments(
    options.output_dir,
    max_steps=8,
    logging_steps=2,
    eval_strategy="steps",
    eval_steps=4,
    save_steps=4,
    save_total_limit=2,
    dataloader_num_workers=1,
    report_to="tensorboard",
    full_determinism=True,
)
trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data[:16])
metrics = trainer.train().metrics
trainer.save_model()
trainer.log_metrics("train", metrics)
trainer.save_metrics("train", metrics)
trainer.save_state()
logging.info("evaluation: %s", trainer.evaluate())
