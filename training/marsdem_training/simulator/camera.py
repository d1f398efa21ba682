"""From ground to image: light, shadow, air, and the flaws of the camera and of later processing."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem_training.simulator.canvas import Canvas, blur, step


def _sunlit(height: np.ndarray, toward_sun: tuple[float, float], sun_slope: float) -> np.ndarray:
    """1 in the sun and 0 in cast shadow. Each pass doubles the distance searched for a higher horizon."""
    horizon = height
    for distance in 2.0 ** np.arange(1, 8):
        shift = np.array([[1, 0, -distance * toward_sun[0]], [0, 1, -distance * toward_sun[1]]])
        upsun = cv2.warpAffine(horizon, shift, height.shape, borderMode=cv2.BORDER_REPLICATE)
        horizon = np.maximum(horizon, upsun - float(distance * sun_slope))
    return np.clip(1 - (horizon - height) * 4, 0, 1)


def illuminate(canvas: Canvas, azimuth_deg: float, incidence_deg: float) -> tuple[np.ndarray, float]:
    """The radiance, and how much it changes per unit of slope toward the sun on level ground."""
    azimuth, incidence = np.radians([azimuth_deg, incidence_deg])
    toward_sun = float(np.sin(azimuth)), float(-np.cos(azimuth))
    sin_i, cos_i = float(np.sin(incidence)), float(np.cos(incidence))
    down, across = np.gradient(canvas.height)
    rise = across * toward_sun[0] + down * toward_sun[1]
    cos_e = 1 / np.sqrt(1 + across**2 + down**2)
    facing = np.maximum((cos_i - sin_i * rise) * cos_e, 0)
    lunar = canvas.uniform(0, 0.6)

    def reflect(facing: np.ndarray | float, cos_e: np.ndarray | float) -> np.ndarray | float:
        return (1 - lunar) * facing + lunar * 2 * facing / (facing + cos_e)

    level = reflect(cos_i, 1)
    direct = reflect(facing, cos_e) / level
    if rise.max() > cos_i / sin_i:
        direct = direct * _sunlit(canvas.height, toward_sun, cos_i / sin_i)
    diffuse = min(0.8, canvas.uniform(0.15, 0.45) / cos_i**0.4)
    sky = diffuse * canvas.uniform(0.3, 0.7)
    albedo = np.exp(np.clip(canvas.albedo - canvas.albedo.mean(), -1.5, 1))
    radiance = albedo * ((1 - diffuse) * direct + sky * (1 + cos_e) / 2) + (diffuse - sky)
    return radiance, float((1 - diffuse) * (1 - reflect(cos_i - 0.01 * sin_i, 1) / level) / 0.01)


def photograph(canvas: Canvas, radiance: np.ndarray) -> np.ndarray:
    """Add blur, detector stripes, noise, and sometimes a mosaic seam, a clipped stretch or JPEG."""
    image = blur(radiance, canvas.log_uniform(0.45, 1.3))
    noise_level = canvas.log_uniform(0.0015, 0.02)
    grain = canvas.random.standard_normal(image.shape, np.float32) * noise_level
    image += blur(grain, canvas.uniform(0.3, 0.8)) if canvas.chance(0.6) else grain
    for probability, first, second in (0.6, canvas.columns, canvas.rows), (0.25, canvas.rows, canvas.columns):
        if canvas.chance(probability):
            detector = (first + second * canvas.uniform(-0.15, 0.15) * canvas.chance(0.6)).astype(int)
            gains = canvas.random.normal(size=(2, 2 * canvas.size_px)).astype(np.float32)
            gains = gains[0] + blur(gains[1:], canvas.log_uniform(2, 30))[0] * 3
            image += gains[detector] * (noise_level * canvas.log_uniform(0.1, 0.8))
    if canvas.chance(0.12):  # A coarser image, enlarged.
        side = int(canvas.size_px / canvas.uniform(1.2, 2.5))
        image = cv2.resize(
            cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA), image.shape, interpolation=cv2.INTER_CUBIC
        )
    if canvas.chance(0.08):
        other = step(canvas.noise(2000, 100, 2.5) * canvas.log_uniform(10, 300))
        image += other * (canvas.uniform(-0.3, 0.3) * (image - 1) + canvas.uniform(-1, 1) * float(image.std()))
    if canvas.chance(0.5):
        low, high = np.percentile(image[::4, ::4], [canvas.log_uniform(0.01, 2), 100 - canvas.log_uniform(0.01, 2)])
        margin = (high - low) * canvas.log_uniform(0.1, 1.5) * canvas.chance(0.7)
        low, span = float(low - margin), float(high - low + 2 * margin)
        grey = np.clip((image - low) * (255 / span) + 0.5, 0, 255).astype(np.uint8)
        if canvas.chance(0.3):
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(canvas.uniform(55, 95))]
            grey = cv2.imdecode(cv2.imencode(".jpg", grey, quality)[1], cv2.IMREAD_GRAYSCALE)
        image = grey.astype(np.float32) * (span / 255) + low
    return np.maximum(image, 0.01)


def coverage(canvas: Canvas) -> np.ndarray:
    """Where the image has data: all of it, or less holes and a slanted collar."""
    valid = np.ones(canvas.height.shape, bool)
    if canvas.chance(0.25):
        valid &= canvas.noise(canvas.log_uniform(15, 300), 4, canvas.uniform(1.2, 1.8)) < canvas.uniform(1.1, 2.6)
    if canvas.chance(0.15):
        angle, half = canvas.uniform(0, 2 * np.pi), canvas.size_px / 2
        valid &= (canvas.columns - half) * np.cos(angle) + (canvas.rows - half) * np.sin(angle) < half * canvas.uniform(
            0, 0.9
        )
    return valid
