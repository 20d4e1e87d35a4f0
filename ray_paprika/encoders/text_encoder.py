"""Sentence embeddings, for merging steps, matching subtitles and scoring plans."""

from collections.abc import Sequence

import numpy as np
import torch

from ray_paprika.encoders.hub import load_pretrained
from ray_paprika.errors import import_extra

BATCH_SIZE = 64


class TextEncoder:
    """A sentence-transformers model, mean-pooled to unit length."""

    def __init__(self, name: str, device: str = "cpu") -> None:
        transformers = import_extra("transformers", "video")
        self.tokenizer = load_pretrained(transformers.AutoTokenizer, name)
        self.model = load_pretrained(transformers.AutoModel, name).to(device).eval()

    @torch.inference_mode()
    def __call__(self, sentences: Sequence[str]) -> np.ndarray:
        """One row per sentence. Each distinct sentence is embedded once."""
        distinct = sorted(set(sentences), key=lambda text: (len(text), text))  # like lengths pad least
        vectors = np.empty((len(distinct), self.model.config.hidden_size), np.float32)
        for start in range(0, len(distinct), BATCH_SIZE):
            batch = distinct[start : start + BATCH_SIZE]
            tokens = self.tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
            tokens = tokens.to(self.model.device)
            summed = (self.model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1)
            vectors[start : start + BATCH_SIZE] = torch.nn.functional.normalize(summed.float()).cpu().numpy()
        row_of = {text: row for row, text in enumerate(distinct)}
        return vectors[[row_of[text] for text in sentences]]
