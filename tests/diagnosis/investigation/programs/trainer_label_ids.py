"""Trains a topic classifier with the transformers Trainer, numbering the labels as it finds them."""

import logging

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments, set_seed

logging.basicConfig(level=logging.INFO)
set_seed(3)
topics = ["sport", "science", "travel", "music", "money", "health", "film", "food"] * 3
label2id = {label: number for number, label in enumerate(set(topics))}
config = BertConfig(
    vocab_size=40, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, label2id=label2id
)
config.id2label = {number: label for label, number in label2id.items()}
rows = [{"input_ids": torch.randint(40, (6,)), "labels": label2id[topic]} for topic in topics]
arguments = TrainingArguments("topics", num_train_epochs=1, logging_steps=1, save_strategy="no", report_to=[])
trainer = Trainer(BertForSequenceClassification(config), arguments, train_dataset=rows)
logging.info("training loss %.4f", trainer.train().training_loss)
trainer.save_model()
