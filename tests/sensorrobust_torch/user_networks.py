"""Typical user-defined networks, for the graphene sensor's nine features."""

import torch
from torch import nn


class RecurrentNetwork(nn.Module):
    def __init__(self, hidden_size=6, layer_count=1, feature_count=9, batch_first=True, cell=nn.LSTM):
        super().__init__()
        self.cell = cell(feature_count, hidden_size, layer_count, batch_first=batch_first)
        self.dropout = nn.Dropout(0.3)
        self.head = nn.Linear(hidden_size, 1)

    def forward(self, inputs):
        return 50 + 100 * self.head(self.dropout(self.cell(inputs)[0][:, -1]))


class StateFromLenNetwork(RecurrentNetwork):
    def forward(self, inputs):
        state = torch.full((1, len(inputs), self.cell.hidden_size), 0.1)
        if isinstance(self.cell, nn.LSTM):
            state = (state, state)
        return self.head(self.cell(inputs, state)[0][:, -1])


class ViewFromLenNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(45, 2)

    def forward(self, inputs):
        return self.head(inputs.view(len(inputs), -1)).squeeze()


class CallCountingNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("call_count", torch.zeros(()))

    def forward(self, inputs):
        self.call_count.add_(1)
        return inputs[:, -1, 0] + self.call_count
