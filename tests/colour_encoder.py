"""A `module:factory` encoder for tests: a segment is its mean colour, and a step the colour that it names."""

import numpy as np


class ColourEncoder:
    frames, size = 2, 16

    def __init__(self, device):
        self.device = device

    def encode_video(self, clips):
        return clips.mean((1, 2, 3)) / 255

    def encode_text(self, texts):
        return np.array([[colour in text for colour in ("red", "green", "blue")] for text in texts], float)
