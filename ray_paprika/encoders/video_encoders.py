"""Encoders that put video segments and step texts in one space."""

from collections.abc import Sequence

import numpy as np
import torch

from ray_paprika.encoders.encoding import VideoEncoder
from ray_paprika.encoders.hub import load_pretrained
from ray_paprika.errors import UserError, import_extra
from ray_paprika.plugins import load_named

IMAGE_MODEL_FRAMES = 3
FAMILIES = ("xclip", "clip", "siglip")


def load_encoder(name: str, device: str = "cpu") -> VideoEncoder:
    if ":" not in name:
        return TransformersEncoder(name, device)
    encoder: VideoEncoder = load_named(name, "encoder", ())(device)
    if missing := [
        part for part in ("frames", "size", "encode_video", "encode_text") if not hasattr(encoder, part)
    ]:
        raise UserError(f"The encoder {name} lacks {', '.join(missing)}. See docs/videos.md.")
    return encoder


class TransformersEncoder:
    """X-CLIP, or CLIP or SigLIP averaged over a few frames. Vectors have unit length."""

    def __init__(self, name: str, device: str) -> None:
        transformers = import_extra("transformers", "video")
        self.family = load_pretrained(transformers.AutoConfig, name).model_type
        if self.family not in FAMILIES:
            raise UserError(f"{name} is a {self.family} model. Use X-CLIP, CLIP, SigLIP or a module:factory.")
        self.model = load_pretrained(transformers.AutoModel, name, dtype=torch.float32).to(device).eval()
        self.tokenizer = load_pretrained(transformers.AutoTokenizer, name)
        pixels = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
        self.mean, self.std = (
            255 * torch.tensor(pixels[key], device=device) for key in ("image_mean", "image_std")
        )
        vision = self.model.config.vision_config
        self.frames, self.size = getattr(vision, "num_frames", IMAGE_MODEL_FRAMES), vision.image_size
        self.crop = self.family != "siglip"  # SigLIP was trained on squeezed pictures

    @torch.inference_mode()
    def encode_video(self, clips: np.ndarray) -> np.ndarray:
        pixels = (
            (torch.from_numpy(clips).to(self.model.device) - self.mean).div_(self.std).permute(0, 1, 4, 2, 3)
        )
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=pixels.is_cuda):
            if self.family == "xclip":
                return _unit(self.model.get_video_features(pixel_values=pixels).pooler_output)
            per_frame = self.model.get_image_features(pixel_values=pixels.flatten(0, 1)).pooler_output
        return _unit(torch.nn.functional.normalize(per_frame.float()).view(*pixels.shape[:2], -1).mean(1))

    @torch.inference_mode()
    def encode_text(self, texts: Sequence[str]) -> np.ndarray:
        # These models all learned from lower-case text, but SigLIP 2's tokenizer keeps capitals.
        tokens = self.tokenizer(
            [text.lower() for text in texts],
            padding="max_length" if self.family == "siglip" else True,  # SigLIP reads the last position
            truncation=True,
            max_length=self.model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        )
        return _unit(self.model.get_text_features(**tokens.to(self.model.device)).pooler_output)


def _unit(vectors: torch.Tensor) -> np.ndarray:
    return torch.nn.functional.normalize(vectors.float()).cpu().numpy()
