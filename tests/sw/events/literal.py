"""Algorithm 1 of the SDA supplement, one pixel and polarity at a time, in Python's own floats."""

import itertools
import math
from collections import defaultdict

import numpy as np


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


class Neurons:
    def __init__(self, synapses, places):
        self.kernel, self.bias = np.reshape(synapses.kernel, (3, 2, 2, 2, 3, 3)), np.reshape(synapses.bias, (3, 2))
        self.places = places
        self.current, self.held, self.s = (dict.fromkeys(places, 0.0) for _ in range(3))
        self.margin = math.inf  # the nearest that a potential came to the threshold
        self.spikes_read = 0

    def convolved(self, gate, counts, p, y, x):
        total = self.bias[gate, p]
        for q, i, j in itertools.product(range(2), range(3), range(3)):
            if (near := (q, y + i - 1, x + j - 1)) in self.s:
                total += (
                    self.kernel[gate, p, 0, q, i, j] * counts[near] + self.kernel[gate, p, 1, q, i, j] * self.s[near]
                )
        return total

    def step(self, counts, mask=None):
        self.spikes_read += sum(self.s.values())
        u, s = {}, {}
        for place in self.places:
            r, f, c = (self.convolved(gate, counts, *place) for gate in range(3))
            self.current[place] = sigmoid(f) * self.current[place] + (mask[place] if mask else 1) * c
            u[place] = sigmoid(r) * self.held[place] + self.current[place]
            s[place] = int(u[place] > 1)
            self.held[place] = 0 if s[place] else u[place]
            self.margin = min(self.margin, abs(u[place] - 1))
        self.s = s
        return u, s


def literal(settings, counts):
    """The representation, slots × polarities × height × width, and the layers of neurons that made it."""
    counts = counts.astype(float)
    places = list(np.ndindex(counts.shape[1:]))
    layers = [Neurons(synapses, places) for synapses in settings.synapses]
    f, g, k = defaultdict(float), defaultdict(float), dict.fromkeys(places, 1)
    if settings.front_end != "sda-mtf":
        for piece in counts:
            u, s = layers[0].step(piece)
            for place in places:
                if s[place] or settings.front_end == "sda-continuous":
                    g[1, place] += u[place]
    else:
        fine, coarse = layers
        y = settings.slices // settings.coarse_slices
        for i in range(settings.coarse_slices):
            if min(k.values()) > settings.slots:
                break
            u_coarse, s_coarse = coarse.step(counts[i * y : (i + 1) * y].sum(axis=0))
            for place in places:
                f[k[place], place] += u_coarse[place]
            mask = s_coarse if settings.mask == "spike" else {place: sigmoid(f[k[place], place]) for place in places}
            for j in range(y):
                u, s = fine.step(counts[i * y + j], mask)
                for place in places:
                    if s[place]:
                        g[k[place], place] += u[place]
            for place in places:
                if s_coarse[place]:
                    k[place] += 1
    slots = range(1, settings.slots + 1) if settings.front_end == "sda-mtf" else [1]
    result = [[f[slot, place] + g[slot, place] for place in places] for slot in slots]
    return np.reshape(result, (-1, *counts.shape[1:])), layers
