"""The encoder families, through transformers."""

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from PIL import Image
from support import shared

from ray_paprika.encoders.encoding import encode_file
from ray_paprika.encoders.video_encoders import load_encoder
from ray_paprika.readers.features import find_files
from ray_paprika.settings.schema import DEFAULT_ENCODER

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}


def test_a_tiny_clip_gives_the_cosines_of_transformers(tmp_path):
    texts, core = ["boil water", "add the tea leaves"], tokenizers.ByteLevelBPETokenizer()
    core.train_from_iterator(texts, special_tokens=["<s>", "</s>"], show_progress=False)
    core.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core._tokenizer, pad_token="</s>")
    pictures = transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    text = {**SIZES, "vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 1}
    torch.manual_seed(0)
    model = transformers.CLIPModel(
        transformers.CLIPConfig(text_config=text, vision_config={**SIZES, "image_size": 16, "patch_size": 8})
    ).eval()
    for part in (tokenizer, pictures, model):
        part.save_pretrained(tmp_path)

    stills = np.random.default_rng(0).integers(0, 255, (3, 16, 16, 3), np.uint8)
    theirs = model(
        **tokenizer(texts, padding=True, return_tensors="pt"),
        **pictures(list(map(Image.fromarray, stills)), return_tensors="pt"),
    )
    encoder = load_encoder(str(tmp_path))
    steps = encoder.encode_text(
        [text.title() for text in texts]
    )  # like SigLIP 2's, this tokenizer keeps case
    ours = encoder.encode_video(stills[:, None].repeat(encoder.frames, 1)) @ steps.T
    np.testing.assert_allclose(ours, (theirs.image_embeds @ theirs.text_embeds.T).detach(), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["microsoft/xclip-base-patch32", DEFAULT_ENCODER])
def test_real_encoders_see_cooking_in_real_clips(name):
    files, encoder = find_files(str(shared("clips")), (".mp4",)), load_encoder(name)
    texts = encoder.encode_text(["a car on a motorway", "a person cooking in a kitchen", "a dog on a beach"])
    for file in files:
        assert (encode_file(encoder, name, file, 9.6, 4).features @ texts.T).argmax(1).tolist() == [1]
