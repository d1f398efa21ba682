"""The ground being built, and the random fields it is built from."""

from __future__ import annotations

import cv2
import numpy as np
from scipy import fft

#: A Gaussian's tail is held above exp(-this), as denormal numbers are slow.
LARGEST_DECAY = 30
#: Noise with waves over half as long as the canvas is made on a square this much larger, or it would wrap around.
UNWRAPPING_MARGIN = 1.25
#: Keeps the spread of a blank map from dividing by zero.
LEAST_SPREAD = 1e-6


def blur(values: np.ndarray, sigma_px: float) -> np.ndarray:
    """A Gaussian blur."""
    return cv2.GaussianBlur(values, (0, 0), sigma_px)


def step(values: np.ndarray) -> np.ndarray:
    """A smooth rise from 0 to 1 around zero."""
    return 0.5 + 0.5 * np.tanh(values)


def decay(exponent: np.ndarray) -> np.ndarray:
    """exp(-exponent), for exponents that may be very large."""
    return np.exp(-np.minimum(exponent, LARGEST_DECAY))


class Canvas:
    """Square float32 maps of height and log albedo, with the generator that draws on them.

    Attributes:
        height: In pixels.
        albedo: Its logarithm, about any level.
        cratered: Where craters lie that are of a size to be measured.
        rows: Each pixel's row.
        columns: Each pixel's column.
    """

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
        self.height = np.rot90(self.height).copy()
        self.albedo = np.rot90(self.albedo).copy()
        self.cratered = np.rot90(self.cratered).copy()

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
        """A map of noise with a mean of 0 and a variance of 1.

        Args:
            longest_px: Its amplitude stops growing at this wavelength.
            shortest_px: It fades out at this one.
            power: Between them, amplitude grows as wavelength to this power.
            stretch: How far it is drawn out along a random axis.
        """
        margin = UNWRAPPING_MARGIN if longest_px > self.size_px / 2 else 1
        side = fft.next_fast_len(int(self.size_px * margin), real=True)
        count = min(side // 2, int(1.5 * side / shortest_px) + 2)  # Higher frequencies have faded out.
        down = np.r_[0:count, -count:0].astype(np.float32)[:, None] / side
        across = np.arange(count, dtype=np.float32) / side
        angle = self.uniform(0, np.pi)
        cos = float(np.cos(angle))
        sin = float(np.sin(angle))
        squared_frequency = (stretch * (across * cos + down * sin)) ** 2 + (down * cos - across * sin) ** 2
        amplitude = (squared_frequency + longest_px**-2) ** (-power / 2) * decay(squared_frequency * shortest_px**2 * 2)
        amplitude[0, 0] = 0
        draws = self.random.standard_normal((2 * count, 2 * count), np.float32).view(np.complex64) * amplitude
        spectrum = np.zeros((side, count), np.complex64)
        spectrum[:count] = draws[:count]
        spectrum[-count:] = draws[count:]
        field = fft.irfft(fft.ifft(spectrum, axis=0)[: self.size_px], side, axis=1)[:, : self.size_px]
        sample = field[::3, ::3]
        return (field - sample.mean()) / sample.std()

    def patches(self, softness: float = 0.5) -> np.ndarray:
        """Irregular regions, as weights from 0 to 1."""
        field = self.noise(
            longest_px=self.log_uniform(150, 900),
            shortest_px=8,
            power=self.uniform(1.6, 2.3),
            stretch=self.log_uniform(1, 2),
        )
        threshold = self.uniform(-0.7, 1.2)
        return step((field - threshold) / softness)

    def warp(self, values: np.ndarray, wavelength_px: float, amount_px: float) -> np.ndarray:
        """Push a map about, which turns Gaussian noise into folds and lobes."""
        across, down = (amount_px * self.noise(wavelength_px, wavelength_px / 4, power=2.5) for _ in range(2))
        moved = cv2.remap(values, self.columns + across, self.rows + down, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        return blur(moved, 0.8)

    def slope(self, sigma_px: float = 1.0) -> np.ndarray:
        """The steepness of the ground so far, as a tangent."""
        return np.hypot(*np.gradient(blur(self.height, sigma_px)))
