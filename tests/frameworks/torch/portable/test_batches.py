"""A sample's result has the same bytes whatever shares its batch, however it is padded, and from a cache."""

import math

import pytest
import torch
import torch.nn.functional as F
from portable_calls import bytes_of, portable
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*past_key_values")

TEXTS = [
    "The quick brown fox jumps over the lazy dog, and then it sleeps in the sun for a while.",
    "Hello there",
    "Few people miss reproducibility until a run diverges.",
]


@pytest.fixture(autouse=True)
def portable_inference():
    with portable(), torch.inference_mode():
        torch.manual_seed(0)
        yield


def by_hand(q, k, v, is_seen, hidden=-math.inf):
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    return (q @ k.mT / math.sqrt(q.shape[-1])).masked_fill(~is_seen, hidden).softmax(-1) @ v


ATTENTIONS = {
    "fused": lambda q, k, v, is_seen: F.scaled_dot_product_attention(q, k, v, is_seen, enable_gqa=True),
    "by hand": by_hand,
    "by hand, with a finite mask": lambda q, k, v, is_seen: by_hand(q, k, v, is_seen, torch.finfo(q.dtype).min),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_ignores_padding_and_the_cache(name, dtype):
    attend, length = ATTENTIONS[name], 200
    q, k, v = (torch.randn(2, heads, length + 30, 24, dtype=dtype) for heads in (4, 2, 2))
    is_earlier = torch.ones(length + 30, length + 30, dtype=torch.bool).tril()
    for start in (0, 11, 30):
        own = slice(start, start + length)
        is_own = torch.zeros(length + 30, dtype=torch.bool).index_fill(0, torch.arange(start, start + length), True)
        text = [x[1:, :, own] for x in (q, k, v)]
        alone = attend(*text, is_earlier[:length, :length])
        assert bytes_of(attend(q, k, v, is_earlier & is_own)[1:, :, own]) == bytes_of(alone)
    for end in (1, 17, length):
        last = attend(text[0][:, :, end - 1 : end], *(x[:, :, :end] for x in text[1:]), is_earlier[end - 1, :end])
        assert bytes_of(last) == bytes_of(alone[:, :, end - 1 : end])
    if name == "fused":
        assert bytes_of(F.scaled_dot_product_attention(*text, is_causal=True, enable_gqa=True)) == bytes_of(alone)


def test_padding_on_the_right_is_harmless_at_any_length():
    q, k, v = torch.randn(1, 1, 2, 8), *torch.randn(2, 1, 1, 17000, 8)
    is_seen = torch.arange(17000) < 9000
    for attend in ATTENTIONS.values():
        assert bytes_of(attend(q, k, v, is_seen)) == bytes_of(attend(q, k[:, :, :9000], v[:, :, :9000], is_seen[:9000]))


LAYERS = {
    "linear": (lambda: nn.Sequential(nn.Linear(70, 300), nn.GELU(), nn.LayerNorm(300), nn.Linear(300, 1)), (70,)),
    "image": (
        lambda: nn.Sequential(
            *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.SiLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, groups=8)),
            *(nn.GroupNorm(2, 8), nn.Upsample(scale_factor=1.5, mode="bilinear"), nn.AdaptiveAvgPool2d(1)),
        ),
        (3, 20, 20),
    ),
    "encoder": (lambda: nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), (9, 32)),
    "lstm": (lambda: lambda x, layer=nn.LSTM(20, 20, batch_first=True): layer(x)[0], (9, 20)),  # noqa: B008
    "gru": (lambda: lambda x, layer=nn.GRU(20, 20, batch_first=True): layer(x)[0], (9, 20)),  # noqa: B008
    "spectrum": (lambda: lambda x: torch.stft(x, 60, window=torch.hann_window(60), return_complex=True).abs(), (400,)),
    "algebra": (lambda: lambda x: torch.linalg.solve(x, torch.linalg.svd(x).U).logsumexp(-1), (6, 6)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_ignores_the_rest_of_its_batch(name):
    make, shape = LAYERS[name]
    layer, x = make(), torch.randn(37, *shape)
    whole = (layer.eval() if isinstance(layer, nn.Module) else layer)(x)
    for part in (slice(1), slice(36, 37), slice(5, 9), slice(3, 24)):
        assert bytes_of(layer(x[part])) == bytes_of(whole[part])


def published(kind, name, **options):
    import transformers

    return getattr(transformers, kind).from_pretrained(name, **options)


def tokenizer_of(name):
    tokenizer = published("AutoTokenizer", name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return lambda texts, side="right": tokenizer(texts, return_tensors="pt", padding=True, padding_side=side)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_a_decoders_logits(name, attention, dtype):
    model, tokenize = (
        published("AutoModelForCausalLM", name, attn_implementation=attention, dtype=dtype),
        tokenizer_of(name),
    )
    ids = tokenize(TEXTS[2:]).input_ids
    alone = bytes_of(model(ids).logits[0])
    for side in ("left", "right"):
        batch = tokenize(TEXTS, side)
        logits = model(**batch, position_ids=(batch.attention_mask.cumsum(1) - 1).clamp(min=0)).logits
        assert bytes_of(logits[2][batch.attention_mask[2].bool()]) == alone
    cache, rows = None, []
    for token in ids.split(1, 1):
        result = model(token, past_key_values=cache)
        cache = result.past_key_values
        rows.append(result.logits[0])
    assert bytes_of(torch.cat(rows)) == alone


@pytest.mark.slow
def test_an_embedding_after_mean_pooling():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenize = published("AutoModel", name), tokenizer_of(name)

    def embed(texts):
        batch = tokenize(texts)
        mask = batch.attention_mask[..., None].float()
        return F.normalize((model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1).clamp(min=1e-9))

    assert bytes_of(embed(TEXTS)) == bytes_of(torch.cat([embed([text]) for text in TEXTS]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_an_images_logits(name):
    model, images = published("AutoModelForImageClassification", name), torch.randn(3, 3, 224, 224)
    alone = bytes_of(model(images[1:2]).logits)
    for layout in (torch.contiguous_format, torch.channels_last):
        assert bytes_of(model(images.contiguous(memory_format=layout)).logits[1:2]) == alone


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name", "side"),
    [
        ("AutoModelForCausalLM", "distilbert/distilgpt2", "left"),
        ("AutoModelForSeq2SeqLM", "google-t5/t5-small", "right"),
    ],
)
def test_generation(kind, name, side):
    model, tokenize = published(kind, name), tokenizer_of(name)

    def generate(texts, **options):
        torch.manual_seed(0)
        lengths = {"min_new_tokens": 6, "max_new_tokens": 6}
        return model.generate(
            **tokenize(texts, side), **lengths, output_logits=True, return_dict_in_generate=True, **options
        )

    assert bytes_of(torch.stack(generate(TEXTS).logits)[:, 1:2]) == bytes_of(torch.stack(generate(TEXTS[1:2]).logits))
    sampled = []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        sampled.append(generate(TEXTS, do_sample=True, top_k=40, top_p=0.95, temperature=1.3).sequences.tolist())
    assert sampled[0] == sampled[1] != generate(TEXTS).sequences.tolist()
