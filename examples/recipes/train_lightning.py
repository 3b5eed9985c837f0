"""Trains a small classifier with Lightning and a loader's workers, to the same weights on any CPU."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import samebits


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.Dropout(0.1), nn.Linear(32, 2))

    def training_step(self, batch):
        inputs, labels = batch
        loss = nn.functional.cross_entropy(self.network(inputs), labels)
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


if __name__ == "__main__":
    samebits.enable_determinism(seed=0, portable=True)

    inputs = torch.randn(64, 8)
    loader = DataLoader(TensorDataset(inputs, (inputs[:, 0] > 0).long()), 16, shuffle=True, num_workers=2)
    model = Classifier()
    lightning.Trainer(accelerator="cpu", max_epochs=2, log_every_n_steps=2).fit(model, loader)

    print(samebits.fingerprint(model))
