"""Simulated features as video files, and the encoder that reads them back: a grey square for each number."""

import sys

import numpy as np
from support import write_clip

SIDE, SQUARE, CONTRAST = 8, 8, 60


def write_video(path, features, seconds):
    greys = np.clip(128 + CONTRAST * features, 0, 255).astype(np.uint8).reshape(-1, SIDE, SIDE, 1)
    pictures = greys.repeat(SQUARE, 1).repeat(SQUARE, 2).repeat(3, 3)
    frames = [(number * seconds, picture) for number, picture in enumerate(pictures)]
    write_clip(path, [*frames, (len(frames) * seconds - 0.1, pictures[-1])])


class Encoder:
    frames, size = 1, SIDE * SQUARE

    def __init__(self, device):
        sys.modules["sitecustomize"].note("encoder")

    def encode_video(self, clips):
        squares = clips.reshape(-1, SIDE, SQUARE, SIDE, SQUARE, 3).mean((2, 4, 5))
        return (squares.reshape(len(clips), -1) - 128) / CONTRAST

    def encode_text(self, texts):
        raise NotImplementedError("the steps' embeddings come from a file")
