"""The ground being built, and the random fields it is built from."""

from __future__ import annotations

import cv2
import numpy as np
from scipy import fft


def blur(values: np.ndarray, sigma_px: float) -> np.ndarray:
    """A Gaussian blur."""
    return cv2.GaussianBlur(values, (0, 0), sigma_px)


def step(values: np.ndarray) -> np.ndarray:
    """A smooth rise from 0 to 1 around zero."""
    return 0.5 + 0.5 * np.tanh(values)


class Canvas:
    """Square float32 maps of height and log albedo, with the generator that draws on them."""

    def __init__(self, random: np.random.Generator, size_px: int) -> None:
        self.random = random
        self.size_px = size_px
        self.height = np.zeros((size_px, size_px), np.float32)
        self.albedo = np.zeros_like(self.height)
        self.cratered = np.zeros(self.height.shape, bool)
        self.rows, self.columns = np.indices(self.height.shape, np.float32)
        #: How patchy this scene's albedo is: dusty ground hides all of it.
        self.patchiness = self.log_uniform(0.006, 0.22)
        #: The wind's direction, times how unevenly it has sorted sand and dust in craters.
        self.wind = complex(np.exp(1j * self.uniform(0, 2 * np.pi))) * self.uniform(0, 2) * self.chance(0.65)

    def turn(self) -> None:
        """Turn the ground a quarter, so that another image of it shows other slopes."""
        self.height, self.albedo, self.cratered = (
            np.rot90(m).copy() for m in (self.height, self.albedo, self.cratered)
        )

    def chance(self, probability: float) -> bool:
        """True with this probability."""
        return self.random.random() < probability

    def uniform(self, low: float, high: float) -> float:
        """A number between the two."""
        return self.random.uniform(low, high)

    def log_uniform(self, low: float, high: float) -> float:
        """A number whose every order of magnitude is as likely."""
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def tone(self) -> float:
        """The log albedo of some material against the rest."""
        return self.patchiness * self.random.normal()

    def noise(self, longest_px: float, shortest_px: float = 2, power: float = 1.5, stretch: float = 1) -> np.ndarray:
        """Unit-variance noise whose amplitude grows as wavelength to ``power``, drawn out along a random axis."""
        side = fft.next_fast_len(int(self.size_px * (1.25 if longest_px > self.size_px / 2 else 1)), real=True)
        count = min(side // 2, int(1.5 * side / shortest_px) + 2)
        down = np.r_[0:count, -count:0].astype(np.float32)[:, None] / side
        across = np.arange(count, dtype=np.float32) / side
        angle = self.uniform(0, np.pi)
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        squared = (stretch * (across * cos + down * sin)) ** 2 + (down * cos - across * sin) ** 2
        amplitude = (squared + longest_px**-2) ** (-power / 2) * np.exp(-np.minimum(squared * shortest_px**2 * 2, 30))
        amplitude[0, 0] = 0
        draws = self.random.standard_normal((2 * count, 2 * count), np.float32).view(np.complex64) * amplitude
        spectrum = np.zeros((side, count), np.complex64)
        spectrum[:count], spectrum[-count:] = draws[:count], draws[count:]
        field = fft.irfft(fft.ifft(spectrum, axis=0)[: self.size_px], side, axis=1)[:, : self.size_px]
        sample = field[::3, ::3]
        return (field - sample.mean()) / sample.std()

    def patches(self, softness: float = 0.5) -> np.ndarray:
        """Irregular regions, as weights from 0 to 1."""
        field = self.noise(self.log_uniform(150, 900), 8, self.uniform(1.6, 2.3), self.log_uniform(1, 2))
        return step((field - self.uniform(-0.7, 1.2)) / softness)

    def warp(self, values: np.ndarray, wavelength_px: float, amount_px: float) -> np.ndarray:
        """Push a map about, which turns Gaussian noise into folds and lobes."""
        shifts = [amount_px * self.noise(wavelength_px, wavelength_px / 4, 2.5) for _ in range(2)]
        moved = cv2.remap(
            values, self.columns + shifts[0], self.rows + shifts[1], cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        return blur(moved, 0.8)

    def slope(self, sigma_px: float = 1.0) -> np.ndarray:
        """The steepness of the ground so far, as a tangent."""
        return np.hypot(*np.gradient(blur(self.height, sigma_px)))
