"""RL-CC's network over many connections at once, and its gradient."""

import numpy as np

INPUTS, HIDDEN = 4, 12
_MEAN_DECAY, _SQUARE_DECAY = 0.9, 0.99


class Network:
    def __init__(self, random: np.random.Generator) -> None:
        self.weights = [
            random.normal(0, (2 / INPUTS) ** 0.5, (HIDDEN, INPUTS)),
            random.normal(0, (2 / HIDDEN) ** 0.5, (HIDDEN, HIDDEN)),
            random.normal(0, 0.01, HIDDEN),  # so that it starts by doing next to nothing
        ]
        self._means, self._squares = ([np.zeros_like(layer) for layer in self.weights] for _ in range(2))
        self._updates = 0

    def actions(self, inputs: np.ndarray) -> np.ndarray:
        return self._layers(inputs)[-1]

    def gradients(self, inputs: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
        """Of half the mean squared miss. Large inputs count for less, or the few from a long queue would drown all."""
        first, second, actions = self._layers(inputs)
        at_output = (actions - wanted) * (1 - actions**2) / (1 + (inputs**2).sum(axis=1)) / len(inputs)
        at_second = np.outer(at_output, self.weights[2]) * (second > 0)
        at_first = at_second @ self.weights[1] * (first > 0)
        return [at_first.T @ inputs, at_second.T @ first, at_output @ second]

    def learn(self, inputs: np.ndarray, wanted: np.ndarray, rate: float) -> None:
        """One step of Adam."""
        self._updates += 1
        layers = zip(self.weights, self.gradients(inputs, wanted), self._means, self._squares, strict=True)
        for weights, gradient, mean, square in layers:
            mean += (1 - _MEAN_DECAY) * (gradient - mean)
            square += (1 - _SQUARE_DECAY) * (gradient**2 - square)
            spread = np.sqrt(square / (1 - _SQUARE_DECAY**self._updates)) + 1e-8
            weights -= rate * mean / (1 - _MEAN_DECAY**self._updates) / spread

    def _layers(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        first = np.maximum(inputs @ self.weights[0].T, 0)
        second = np.maximum(first @ self.weights[1].T, 0)
        return first, second, np.tanh(second @ self.weights[2])
