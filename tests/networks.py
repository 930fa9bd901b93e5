"""Small trained networks whose planted inputs are known."""

from functools import cache

import numpy as np
import torch
from torch import nn


def trained(make, inputs, y, steps=250, loss=nn.functional.mse_loss):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = make()
        optimiser = torch.optim.Adam(network.parameters(), 1e-2)
        for _ in range(steps):
            rows = torch.randint(len(y), (64,))
            optimiser.zero_grad()
            output = network(*(torch.tensor(x)[rows] for x in inputs))
            loss(output.squeeze(-1), torch.tensor(y)[rows]).backward()
            optimiser.step()
    return network


def mlp(n_inputs, n_outputs=1, width=32):
    return nn.Sequential(
        nn.Linear(n_inputs, 64),
        nn.ReLU(),
        nn.Linear(64, width),
        nn.ReLU(),
        nn.Linear(width, n_outputs),
    )


class Recurrent(nn.Module):
    def __init__(self, n_channels, width=16):
        super().__init__()
        self.lstm = nn.LSTM(n_channels, width, batch_first=True)
        self.head = nn.Linear(width, 1)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def cnn(n_channels):
    return nn.Sequential(
        nn.Conv2d(n_channels, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3, stride=2),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 1),
    )


class Shop(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(50, 3), mlp(6)

    def forward(self, amounts, store):
        assert (store % 10 == 0).all(), "not a real code"
        return self.head(torch.cat([amounts, self.embedding(store)], dim=1))


def shop_data():
    rng = np.random.default_rng(0)
    amounts, store = rng.normal(size=(600, 3)).astype("float32"), 10 * rng.integers(5, size=600)
    y = (amounts[:, 2] + 2 * (store == 20)).astype("float32")
    return amounts, store, y


def sequences(seed=0, n_rows=800):
    """(rows, steps, channels). Channel 1 counts throughout, and channel 4 at the last step."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 10, 6)).astype(np.float32)
    return X, 3 * X[:, :, 1].mean(axis=1) + X[:, -1, 4]


def images(seed=0, n_rows=600):
    """(rows, channels, height, width). Channels 0 and 5 count."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n_rows, 8, 7, 7)) + rng.normal(size=(n_rows, 8, 1, 1))).astype(np.float32)
    return X, X[:, 0].mean(axis=(1, 2)) - X[:, 5].mean(axis=(1, 2))


@cache
def trained_lstm():
    X, y = sequences()
    return trained(lambda: Recurrent(6), [X], y)


@cache
def trained_cnn():
    X, y = images()
    return trained(lambda: cnn(8), [X], y)


def top(result, count):
    return set(result.to_frame().nlargest(count, "importance").feature)


def snapshot(network):
    """Everything about a network that must be left as found."""
    hooks = [(len(m._forward_hooks), len(m._forward_pre_hooks)) for m in network.modules()]
    gradients = [(p.requires_grad, p.grad is None or p.grad.tolist()) for p in network.parameters()]
    state = {name: tensor.tolist() for name, tensor in network.state_dict().items()}
    return [m.training for m in network.modules()], hooks, gradients, state
