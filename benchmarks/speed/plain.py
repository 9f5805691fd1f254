"""Baselines for the methods that torchmil lacks: the papers' equations at the same sizes, written the direct way.

Each takes a bag [N, width] and gives two logits. Auxiliary losses are left out, which favours the baseline.
"""

import math
from itertools import pairwise

import torch
from nystrom_attention import NystromAttention
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, pad, silu, softplus


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers, each followed by the activation."""
    return nn.Sequential(*(m for pair in pairwise(widths) for m in (nn.Linear(*pair), activation())))


class AttentionHead(nn.Module):
    def __init__(self, width: int = 512) -> None:
        super().__init__()
        self.norm, self.classifier = nn.LayerNorm(width), nn.Linear(width, 2)
        self.score = mlp(width, 128, activation=nn.Tanh).append(nn.Linear(128, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        return self.classifier(self.score(x).T.softmax(1) @ x)[0]


class Pooling(nn.Module):
    def __init__(self, in_dim: int, mean: bool) -> None:
        super().__init__()
        self.layers, self.mean = mlp(in_dim, 384).append(nn.Linear(384, 2)), mean

    def forward(self, x: Tensor) -> Tensor:
        logits = self.layers(x)
        return logits.mean(0) if self.mean else logits[logits.softmax(1)[:, 1].argmax()]


class ACMIL(nn.Module):
    def __init__(self, in_dim: int) -> None:
        super().__init__()
        self.embed, self.score, self.classifier = mlp(in_dim, 512), nn.Linear(128, 5), nn.Linear(512, 2)
        self.tanh, self.gate = mlp(512, 128, activation=nn.Tanh), mlp(512, 128, activation=nn.Sigmoid)

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x)
        scores = self.score(self.tanh(x) * self.gate(x)).T
        if self.training:
            scores = scores.scatter(1, scores.topk(10).indices[:, torch.randperm(10)[:6]], -1e9)
        return self.classifier((scores.softmax(1) @ x).mean(0))


class Nystrom(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = NystromAttention(width, width // heads, heads, num_landmarks=width // 2, dropout=dropout)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.attention(self.norm(x)[None])[0]


class PTCMIL(nn.Module):
    def __init__(self, in_dim: int) -> None:
        super().__init__()
        self.embed, self.classifier = mlp(in_dim, 384), nn.Linear(384, 2)
        self.everywhere, self.within = Nystrom(384, 5, 0.1), Nystrom(384, 5, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.everywhere(self.embed(x)).tensor_split(5)
        return self.classifier(torch.stack([self.within(part).mean(0) for part in parts]).mean(0))


class DGRMIL(nn.Module):
    def __init__(self, in_dim: int) -> None:
        super().__init__()
        self.embed, self.classifier = mlp(in_dim, 512, 512), nn.Linear(512, 2)
        self.vectors = nn.Parameter(torch.randn(6, in_dim))
        self.encoders = nn.ModuleList(nn.Sequential(Nystrom(512, 8, 0.0), nn.LayerNorm(512)) for _ in range(2))
        self.cross = nn.MultiheadAttention(512, 8, dropout=0.4)

    def forward(self, x: Tensor) -> Tensor:
        patches, vectors = (f(self.embed(rows)) for f, rows in zip(self.encoders, (x, self.vectors), strict=True))
        return self.classifier(self.cross(vectors, patches, patches)[0][0])


class ILRAUnit(nn.Module):
    def __init__(self, query_dim: int, key_dim: int) -> None:
        super().__init__()
        self.q, self.k, self.v = nn.Linear(query_dim, 256), nn.Linear(key_dim, 256), nn.Linear(key_dim, 256)
        self.attention, self.ff = nn.MultiheadAttention(256, 8), mlp(256, 256)
        self.norm1, self.norm2 = nn.LayerNorm(256), nn.LayerNorm(256)
        self.gate = mlp(query_dim, 256, activation=nn.SiLU)

    def forward(self, asking: Tensor, rows: Tensor) -> Tensor:
        queries = self.q(asking)
        x = self.norm1(queries + self.attention(queries, self.k(rows), self.v(rows))[0])
        return self.norm2(x + self.ff(x)) * self.gate(asking)


class ILRA(nn.Module):
    def __init__(self, in_dim: int) -> None:
        super().__init__()
        self.latents, self.classifier = nn.Parameter(torch.randn(3, 1, 256)), nn.Linear(256, 2)
        self.gathers = nn.ModuleList(ILRAUnit(256, width) for width in (in_dim, 256, 256))
        self.scatters = nn.ModuleList(ILRAUnit(width, 256) for width in (in_dim, 256))

    def forward(self, x: Tensor) -> Tensor:
        for index, scatter in enumerate(self.scatters):
            x = scatter(x, self.gathers[index](self.latents[index], x))
        return self.classifier(self.gathers[2](self.latents[2], x)[0])


class RRTMIL(nn.Module):
    def __init__(self, in_dim: int) -> None:
        super().__init__()
        self.embed, self.head = mlp(in_dim, 512).append(nn.Dropout(0.25)), AttentionHead()
        self.norm1, self.norm2, self.dropout = nn.LayerNorm(512), nn.LayerNorm(512), nn.Dropout(0.1)
        self.qkv, self.out, self.router = nn.Linear(512, 1536), nn.Linear(512, 512), nn.Linear(512, 3, bias=False)
        self.position = nn.Conv2d(8, 8, (15, 1), padding=(7, 0), groups=8)
        self.across = nn.MultiheadAttention(512, 8)

    def forward(self, x: Tensor) -> Tensor:
        x, side = self.embed(x), math.ceil(math.sqrt(len(x)) / 8)

        def split(rows: Tensor) -> Tensor:
            square = pad(rows, (0, 0, 0, 64 * side**2 - len(rows))).view(8, side, 8, side, 512)
            return square.transpose(1, 2).reshape(64, -1, 512)

        def merge(tiles: Tensor) -> Tensor:
            return tiles.view(8, 8, side, side, 512).transpose(1, 2).reshape(-1, 512)[: len(x)]

        queries, keys, values = self.qkv(split(self.norm1(x))).view(64, -1, 3, 8, 64).permute(2, 0, 3, 1, 4)
        scores = queries / 8 @ keys.mT
        mixed = (scores + self.position(scores)).softmax(-1) @ values
        x = x + self.dropout(merge(self.out(mixed.transpose(1, 2).flatten(2))))
        tiles = split(self.norm2(x))
        affinity = self.router(tiles).mT
        pooled = affinity.softmax(2) @ tiles
        lowest, highest = affinity.amin(2, keepdim=True), affinity.amax(2, keepdim=True)
        shares = affinity.softmax(1) * (affinity - lowest) / (highest - lowest + 1e-8)
        return self.head(x + merge(shares.mT @ self.dropout(self.across(pooled, pooled, pooled)[0])))


class WiKG(nn.Module):
    def __init__(self, in_dim: int) -> None:
        super().__init__()
        self.embed, self.dropout = mlp(in_dim, 512, activation=nn.LeakyReLU), nn.Dropout(0.3)
        self.head, self.tail, self.mix_sum, self.mix_product = (nn.Linear(512, 512) for _ in range(4))
        self.classifier = nn.Sequential(nn.LayerNorm(512), nn.Linear(512, 2))

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x)
        x = (x + x.mean(0)) / 2
        heads, tails = self.head(x), self.tail(x)
        products, nearest = (heads * 512**-0.5 @ tails.T).topk(6)
        closeness, tails = products.softmax(1)[..., None], tails[nearest]
        gates = (heads[:, None] + closeness * tails + (1 - closeness) * heads[:, None]).tanh()
        messages = ((tails.sum(2) * gates.sum(2)).softmax(1)[..., None] * tails).sum(1)
        nodes = leaky_relu(self.mix_sum(heads + messages)) + leaky_relu(self.mix_product(heads * messages))
        return self.classifier(self.dropout(nodes).mean(0))


class Scan(nn.Module):
    """Mamba's recurrence as a loop over the patches, since its authors' kernel needs CUDA."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(1024, 1024, 4, padding=3, groups=1024)
        self.select, self.step = nn.Linear(1024, 64, bias=False), nn.Linear(32, 1024)
        self.log_decay = nn.Parameter(torch.arange(1.0, 17).log()[:, None].repeat(1, 1024))
        self.skip = nn.Parameter(torch.ones(1024))

    def forward(self, x: Tensor) -> Tensor:
        x = silu(self.conv(x.T)[:, : len(x)].T).contiguous()
        low_rank, writes, reads = self.select(x).split([32, 16, 16], 1)
        steps, rates = softplus(self.step(low_rank)), -self.log_decay.exp()
        state, outputs = torch.zeros_like(rates), []
        for step, drive, write, read in zip(steps, steps * x, writes[..., None], reads, strict=True):
            state = (step * rates).exp() * state + write * drive
            outputs.append(read @ state)
        return torch.stack(outputs) + x * self.skip


class MambaLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.plain, self.reordered = nn.LayerNorm(512), Scan(), Scan()
        self.in_proj, self.out_proj = nn.Linear(512, 2048, bias=False), nn.Linear(1024, 512, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        rows, gates = self.in_proj(self.norm(x)).chunk(2, 1)
        strided = pad(rows, (0, 0, 0, -len(x) % 5)).view(-1, 5, 1024).transpose(0, 1).flatten(0, 1)
        scanned = self.reordered(strided).view(5, -1, 1024).transpose(0, 1).flatten(0, 1)[: len(x)]
        return x + self.out_proj((scanned + self.plain(rows)) * silu(gates))


def mambamil(in_dim: int) -> nn.Module:
    return nn.Sequential(mlp(in_dim, 512, activation=nn.GELU), MambaLayer(), MambaLayer(), AttentionHead())


class PANTHER(nn.Module):
    prototypes: Tensor

    def __init__(self, in_dim: int) -> None:
        super().__init__()
        self.register_buffer("prototypes", 0.1 * torch.randn(16, in_dim))
        self.classifier = nn.Linear(16 * (2 * in_dim + 1), 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        centres, variances = self.prototypes, torch.full_like(self.prototypes, 0.1)
        distances = x**2 @ (1 / variances).T - 2 * x @ (centres / variances).T + (centres**2 / variances).sum(1)
        shares = (-distances / 2).softmax(1).T
        counts = shares.sum(1, keepdim=True) + 0.001
        means = (shares @ x + 0.001 * centres) / counts
        variances = (shares @ x**2 + 0.001 * (variances + centres**2)) / counts - means**2
        return self.classifier(torch.cat([counts / counts.sum(), means, variances], 1).flatten())
