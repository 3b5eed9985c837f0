"""Training loops from fields that the zoo leaves out, in its form: each takes a size and a device, and yields its model.

Size 1 suits a comparison of bits, also under emulation; size 4 is for timing.
"""

import math

import torch
import torch.nn.functional as F
from torch import distributions, nn
from torch.nn.utils.parametrizations import spectral_norm, weight_norm


def train(model, optimizer, loss):
    while True:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        yield model


def speech(size, device):
    """Denoises by masking a spectrogram, and transcribes the result with CTC."""
    fft, width, batch, length = 100 * size, 32 * size, 2 * size, 2000 * size
    bins, window = fft // 2 + 1, torch.hann_window(fft, device=device)
    front, middle = weight_norm(nn.Conv1d(bins, width, 3, padding=1)), nn.GRU(width, width, batch_first=True)
    model = nn.ModuleList([front, middle, nn.Linear(width, bins), nn.Linear(width, 28)]).to(device)
    time = torch.arange(length, device=device) / 8000

    def spectrum(wave, points):
        return torch.stft(wave, points, window=torch.hann_window(points, device=device), return_complex=True).abs()

    def loss():
        clean = torch.sin(2 * math.pi * (100 + 400 * torch.rand(batch, 1, device=device)) * time)
        noisy = torch.stft(clean + 0.3 * torch.randn_like(clean), fft, fft // 4, window=window, return_complex=True)
        hidden, _ = middle(F.leaky_relu(front(noisy.abs().log1p())).mT)
        restored = torch.istft(noisy * model[2](hidden).sigmoid().mT, fft, fft // 4, window=window, length=length)
        spectral = sum(F.l1_loss(*(spectrum(x, n).add(1e-3).log() for x in (restored, clean))) for n in (64, 256))
        letters, frames = torch.randint(1, 28, (batch, 12), device=device), hidden.shape[1]
        scores = model[3](hidden).log_softmax(-1).transpose(0, 1)
        return spectral + 0.1 * F.ctc_loss(scores, letters, [frames] * batch, [12] * batch)

    return train(model, torch.optim.AdamW(model.parameters()), loss)


def burgers(size, device):
    """A physics-informed network in float64, whose loss holds second derivatives."""
    width, points = 16 * size, 128 * size * size
    hidden = [layer for _ in range(3) for layer in (nn.Linear(width, width), nn.Tanh())]
    model = nn.Sequential(nn.Linear(2, width), nn.Tanh(), *hidden, nn.Linear(width, 1)).to(device, torch.float64)

    def slope(y, x):
        return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)[0]

    def loss():
        x, t = (torch.rand(points, 1, dtype=torch.float64, device=device, requires_grad=True) for _ in range(2))
        u = model(torch.cat([2 * x - 1, t], 1))
        u_x = slope(u, x)
        residual = slope(u, t) + u * u_x - 0.01 / math.pi * slope(u_x, x)
        start = model(torch.cat([2 * x - 1, torch.zeros_like(t)], 1))
        return residual.pow(2).mean() + F.mse_loss(start, -torch.sin(math.pi * (2 * x.detach() - 1)))

    return train(model, torch.optim.Adam(model.parameters()), loss)


class Spectral(nn.Module):
    def __init__(self, width, modes):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(2, width, width, modes, modes, dtype=torch.complex64) / width**2)
        self.local, self.modes = nn.Conv2d(width, width, 1), modes

    def forward(self, x):
        spectrum, m = torch.fft.rfft2(x), self.modes
        mixed = torch.zeros_like(spectrum)
        mixed[..., :m, :m] = torch.einsum("bixy,ioxy->boxy", spectrum[..., :m, :m], self.weights[0])
        mixed[..., -m:, :m] = torch.einsum("bixy,ioxy->boxy", spectrum[..., -m:, :m], self.weights[1])
        return F.gelu(torch.fft.irfft2(mixed, s=x.shape[-2:]) + self.local(x))


def operator(size, device):
    """A Fourier neural operator, with complex weights, that learns a diffusion."""
    width, side, batch = 6 * size, 16 * size, 2 * size
    layers = (Spectral(width, 3 * size) for _ in range(3))
    model = nn.Sequential(nn.Conv2d(1, width, 1), *layers, nn.Conv2d(width, 1, 1)).to(device)
    waves = torch.fft.fftfreq(side, device=device)
    decay = torch.exp(-50 * (waves[:, None] ** 2 + waves**2))

    def loss():
        start = torch.randn(batch, 1, side, side, device=device)
        end = torch.fft.ifft2(torch.fft.fft2(start) * decay).real
        return (torch.linalg.norm((model(start) - end).flatten(1), dim=1) / end.flatten(1).norm(dim=1)).mean()

    return train(model, torch.optim.Adam(model.parameters()), loss)


def kriging(size, device):
    """A Gaussian process on learned features, with priors on its scales."""
    points = 64 * size
    model = nn.Sequential(nn.Linear(6, 16 * size), nn.SiLU(), nn.Linear(16 * size, 3))
    model.register_parameter("scales", nn.Parameter(torch.zeros(3)))
    model.to(device)

    def loss():
        x = torch.randn(points, 6, device=device)
        y = x[:, 0].sin() + 0.1 * distributions.StudentT(4.0).sample((points,)).to(device)
        length, height, noise = F.softplus(model.scales)
        gaps = math.sqrt(3) * torch.cdist(*[model(x) / length] * 2).clamp(min=1e-6)
        covariance = height * (1 + gaps) * torch.exp(-gaps) + noise * torch.eye(points, device=device)
        likelihood = distributions.MultivariateNormal(torch.zeros_like(y), covariance).log_prob(y)
        half = points // 2
        guess = covariance[half:, :half] @ torch.linalg.solve(covariance[:half, :half], y[:half])
        prior = distributions.Gamma(2.0, 1.0).log_prob(F.softplus(model.scales)).sum()
        return F.mse_loss(guess, y[half:]) - (likelihood + prior) / points

    return train(model, torch.optim.Adam(model.parameters(), 0.01), loss)


def clicks(size, device):
    """A recommender: bags of sparse features, their pairwise products, and a ranking loss on the hardest negatives."""
    width, batch, rows, count = 8 * size, 128 * size, 500 * size * size, 6
    tables = nn.ModuleList(nn.EmbeddingBag(rows, width, mode="sum" if i % 2 else "mean") for i in range(count))
    bottom = nn.Sequential(nn.Linear(13, 32 * size), nn.ReLU(), nn.Linear(32 * size, width))
    top = nn.Sequential(
        nn.Linear(21 + width, 64 * size), nn.BatchNorm1d(64 * size), nn.PReLU(), nn.Linear(64 * size, 1)
    )
    model = nn.ModuleList([tables, bottom, top]).to(device)
    above, below = torch.triu_indices(count + 1, count + 1, 1, device=device)

    def loss():
        dense = bottom(torch.rand(batch, 13, device=device).log1p())
        features = torch.stack([dense, *(t(torch.randint(rows, (batch, 10), device=device)) for t in tables)], 1)
        scores = top(torch.cat([dense, (features @ features.mT)[:, above, below]], 1))[:, 0]
        clicked = torch.rand(batch, device=device) < 0.3
        hardest = scores[~clicked].topk(8).values
        ranking = -F.logsigmoid(scores[clicked, None] - hardest).mean()
        return F.binary_cross_entropy_with_logits(scores, clicked.float()) + ranking + scores.abs().quantile(0.9) / 10

    return train(model, torch.optim.Adagrad(model.parameters()), loss)


def registration(size, device):
    """Warps one scan onto another, against a critic with spectral norm and a gradient penalty."""
    width, side, batch = 8 * size, 16 * size, 2 * size
    flow = nn.Sequential(
        *(nn.Conv2d(2, width, 3, 2, 1), nn.InstanceNorm2d(width, affine=True), nn.LeakyReLU(0.2)),
        *(nn.Conv2d(width, width, 3, padding=1), nn.LeakyReLU(0.2), nn.Conv2d(width, 8, 3, padding=1)),
        nn.PixelShuffle(2),
    ).to(device)
    critic = nn.Sequential(
        *(spectral_norm(nn.Conv2d(1, width, 4, 2, 1)), nn.LeakyReLU(0.2)),
        *(spectral_norm(nn.Conv2d(width, 2 * width, 4, 2, 1)), nn.LeakyReLU(0.2)),
        *(nn.Flatten(), nn.Linear(2 * width * (side // 4) ** 2, 1)),
    ).to(device)
    optimizers = [torch.optim.Adam(each.parameters(), 1e-4, betas=(0.5, 0.9)) for each in (flow, critic)]
    identity = F.affine_grid(torch.eye(2, 3, device=device).expand(batch, 2, 3), (batch, 1, side, side), False)
    model = nn.ModuleList([flow, critic])
    while True:
        moving, fixed = F.avg_pool2d(torch.rand(batch, 2, side, side, device=device), 5, 1, 2).chunk(2, 1)
        shift = 0.1 * flow(torch.cat([moving, fixed], 1))
        warped = F.grid_sample(moving, identity + shift.permute(0, 2, 3, 1), align_corners=False)
        between = torch.lerp(warped.detach(), fixed, torch.rand(batch, 1, 1, 1, device=device)).requires_grad_()
        (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        optimizers[1].zero_grad()
        (critic(warped.detach()).mean() - critic(fixed).mean() + 10 * penalty).backward()
        optimizers[1].step()
        similarity = F.cosine_similarity(warped.flatten(1), fixed.flatten(1)).mean()
        optimizers[0].zero_grad()
        (shift.diff(dim=-1).square().mean() - similarity - critic(warped).mean()).backward()
        optimizers[0].step()
        yield model


MODELS = {f.__name__: f for f in (speech, burgers, operator, kriging, clicks, registration)}
