"""Scripts that fine-tune published models, and know nothing of samebits, end with the same bytes on any machine."""

import pytest

pytestmark = pytest.mark.slow

TEXTS = """
    TEXTS = ["a gripping and warm film", "dull", "I would not watch it again", "what a joy", "far too long", "superb"]
    LABELS = [1, 0, 0, 1, 0, 1]
"""
DIGEST = """
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.contiguous().numpy())
    print("result", digest.hexdigest(), metrics)
"""

TRAINER = f"""
    import hashlib, sys, datasets, transformers as hf
    {TEXTS}
    task, name = sys.argv[1:]
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    data = datasets.Dataset.from_dict(dict(text=TEXTS))
    kind, arguments, options = hf.Trainer, hf.TrainingArguments, dict()
    if task == "classify":
        model = hf.AutoModelForSequenceClassification.from_pretrained(name)
        data = data.map(lambda row, at: dict(**tokenizer(row["text"]), label=LABELS[at]), with_indices=True)
        collate = hf.DataCollatorWithPadding(tokenizer)
        options = dict(label_smoothing_factor=0.1, gradient_accumulation_steps=2, dataloader_num_workers=1)
    elif task == "continue":
        model = hf.AutoModelForCausalLM.from_pretrained(name)
        data = data.map(lambda row: tokenizer("Review: " + row["text"]))
        collate = hf.DataCollatorForLanguageModeling(tokenizer, mlm=False)
        options = dict(gradient_checkpointing=True, neftune_noise_alpha=5, torch_compile=True)
    else:
        model = hf.AutoModelForSeq2SeqLM.from_pretrained(name)
        data = data.map(lambda row: tokenizer("repeat: " + row["text"], text_target=row["text"]))
        collate = hf.DataCollatorForSeq2Seq(tokenizer, model)
        kind, arguments = hf.Seq2SeqTrainer, hf.Seq2SeqTrainingArguments
        options = dict(optim="adafactor", predict_with_generate=True, generation_max_length=4, generation_num_beams=2)

    def score(result):
        return dict(predictions=hashlib.sha256(result.predictions.tobytes()).hexdigest())

    settings = arguments(
        "out", max_steps=2, per_device_train_batch_size=2, learning_rate=1e-4, weight_decay=0.01, logging_steps=1,
        lr_scheduler_type="cosine", save_strategy="no", report_to=[], disable_tqdm=True, use_cpu=True, **options
    )
    trainer = kind(model, settings, collate, data, data, compute_metrics=score)
    trainer.train()
    found = trainer.evaluate()
    metrics = [found["eval_loss"], found["eval_predictions"], trainer.state.log_history[1]["grad_norm"]]
    {DIGEST}
"""

LIGHTNING = f"""
    import hashlib, lightning, torch, torchmetrics, transformers as hf
    {TEXTS}
    NAME = "distilbert/distilbert-base-uncased"

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = hf.AutoModelForSequenceClassification.from_pretrained(NAME).train()
            kinds = torchmetrics.Accuracy, torchmetrics.F1Score, torchmetrics.AUROC, torchmetrics.CalibrationError
            self.scores = torchmetrics.MetricCollection([kind(task="multiclass", num_classes=2) for kind in kinds])

        def training_step(self, batch):
            loss = self.network(**batch).loss
            self.log("train_loss", loss, on_epoch=True)
            return loss

        def validation_step(self, batch):
            result = self.network(**batch)
            self.scores.update(result.logits, batch["labels"])
            self.log("loss", result.loss)

        def on_validation_epoch_end(self):
            self.log_dict(self.scores.compute())
            self.scores.reset()

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), 1e-4)
            return [optimizer], [dict(scheduler=hf.get_linear_schedule_with_warmup(optimizer, 0, 4), interval="step")]

    lightning.seed_everything(1)
    tokenizer, model = hf.AutoTokenizer.from_pretrained(NAME), Classifier()
    rows = [dict(**tokenizer(text), label=label) for text, label in zip(TEXTS, LABELS)]
    collate = lambda rows: dict(hf.DataCollatorWithPadding(tokenizer)(rows))
    loaders = [torch.utils.data.DataLoader(rows, 3, shuffle, collate_fn=collate) for shuffle in (True, False)]
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=1, precision="bf16-mixed", gradient_clip_val=1, logger=False,
        enable_checkpointing=False, enable_progress_bar=False,
    )
    trainer.fit(model, *loaders)
    metrics = sorted((name, value.item()) for name, value in trainer.callback_metrics.items())
    {DIGEST}
"""


def assert_same_elsewhere(project, *arguments):
    def result(threads):
        finished = project.samebits("run", "--portable", "--threads", threads, "train.py", *arguments)
        assert finished.code == 0, finished.err
        (line,) = (line for line in finished.out.splitlines() if line.startswith("result "))
        return line

    here = result(1)
    project.environment["ATEN_CPU_CAPABILITY"] = "default"
    assert result(3) == here and "nan" not in here


@pytest.mark.parametrize(
    ("task", "name"),
    [
        ("classify", "distilbert/distilbert-base-uncased"),
        ("continue", "distilbert/distilgpt2"),
        ("translate", "google-t5/t5-small"),
    ],
)
def test_through_hugging_faces_trainer(project, task, name):
    project.write(TRAINER)
    assert_same_elsewhere(project, task, name)


def test_through_lightning(project):
    project.write(LIGHTNING)
    assert_same_elsewhere(project)
