"""The basis in which a circulant precision is diagonal. Arrays have a leading batch axis."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import scipy.fft

from ..arrays import Array, is_traced, namespace


class Fourier:
    """An isometry from flat real fields of some shape to their half spectra."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.size, self._axes = shape, math.prod(shape), tuple(range(1, len(shape) + 1))
        frequency = np.arange(shape[-1] // 2 + 1)
        self._half = (*shape[:-1], len(frequency))
        twice = (frequency > 0) & (2 * frequency < shape[-1])
        self.multiplicity = np.broadcast_to(1.0 + twice, self._half).ravel()
        """How many frequencies of the full spectrum each one stands for."""
        self._scale = np.sqrt(self.multiplicity / self.size)

    def transfer(self, response: Array) -> Array:
        """The eigenvalues of the convolution with this response to a unit impulse."""
        library = jnp.fft if is_traced(response) else scipy.fft
        return library.rfftn(response.reshape(-1, *self.shape), axes=self._axes).reshape(
            len(response), -1
        )

    def forward(self, fields: Array) -> Array:
        return self.transfer(fields) * self._scale

    def backward(self, spectra: Array) -> Array:
        library = jnp.fft if is_traced(spectra) else scipy.fft
        half = (spectra * (1 / self._scale)).reshape(-1, *self._half)
        return library.irfftn(half, self.shape, self._axes).reshape(len(spectra), -1)


@dataclass(frozen=True)
class FourierFactor:
    """A circulant precision by its (batch, frequency) eigenvalues, with the solvers' interface."""

    basis: Fourier
    eigenvalues: Array

    @property
    def logdet(self) -> Array:
        return namespace(self.eigenvalues).log(self.eigenvalues) @ self.basis.multiplicity

    def draw(self, noise: Array) -> Array:
        return self.basis.backward(self.basis.forward(noise.T) * self.eigenvalues**-0.5).T

    whiten = draw
