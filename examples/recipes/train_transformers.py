"""Trains a tiny GPT-2 with Hugging Face's Trainer, to the same weights on any CPU."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import samebits

# This comes before the model is built: Trainer applies its own seed only afterwards.
samebits.enable_determinism(seed=0, portable=True)

config = GPT2Config(vocab_size=64, n_positions=16, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
model = GPT2LMHeadModel(config)
texts = [{"input_ids": ids, "labels": ids} for ids in torch.randint(64, (32, 16))]
arguments = TrainingArguments("out", seed=0, max_steps=6, per_device_train_batch_size=8, logging_steps=2, use_cpu=True)
Trainer(model, arguments, train_dataset=texts).train()

print(samebits.fingerprint(model))
