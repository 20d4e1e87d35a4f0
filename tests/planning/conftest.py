"""Tiny random models, a word-counting encoder and a local chat server."""

import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from PIL import Image

TEMPLATE = (
    "<s>{% for m in messages %}{{ m.role }}:{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}{% endif %}"
    "</s>{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = {**SIZES, "image_size": 16, "patch_size": 8}
WORDS = "tea lemon honey milk add boil water 1. 2. 3. Objective: Keywords:"


def tiny_tokenizer():
    core = tokenizers.ByteLevelBPETokenizer()
    core.train_from_iterator([WORDS] * 2, special_tokens=["<s>", "</s>", "<image>"], show_progress=False)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core._tokenizer, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


def save_tiny_model(kind, folder):
    torch.manual_seed(0)
    tokenizer = tiny_tokenizer()
    text = transformers.LlamaConfig(
        **SIZES, vocab_size=len(tokenizer) + 8, initializer_range=0.3, pad_token_id=1
    )
    shared = {"text_config": text, "image_token_id": 2}
    if kind == "text":
        processor, network = tokenizer, transformers.LlamaForCausalLM(text)
    elif kind == "smolvlm":
        edge = {"longest_edge": 16}
        pictures = transformers.Idefics3ImageProcessorPil(size=edge, max_image_size=edge)
        processor = transformers.Idefics3Processor(
            pictures, tokenizer, image_seq_len=1, chat_template=TEMPLATE
        )
        config = transformers.Idefics3Config(vision_config=VISION, scale_factor=2, pad_token_id=1, **shared)
        network = transformers.Idefics3ForConditionalGeneration(config)
    else:
        grid = {"image_grid_pinpoints": [[16, 32], [32, 16]]}
        pictures = transformers.LlavaNextImageProcessorPil(size={"shortest_edge": 16}, crop_size=16, **grid)
        processor = transformers.LlavaNextProcessor(
            pictures, tokenizer, 8, "default", chat_template=TEMPLATE, num_additional_image_tokens=1
        )
        config = transformers.LlavaNextConfig(
            vision_config=VISION, text_config=text, image_token_index=2, vision_feature_layer=-1, **grid
        )
        network = transformers.LlavaNextForConditionalGeneration(config)
    processor.save_pretrained(folder)
    network.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders of randomly initialised models with the real architectures."""
    return {
        kind: save_tiny_model(kind, tmp_path_factory.mktemp(kind)) for kind in ("text", "smolvlm", "llava")
    }


@pytest.fixture
def pictures(tmp_path):
    paths = {colour: str(tmp_path / f"{colour}.png") for colour in ("green", "blue")}
    for colour, path in paths.items():
        Image.new("RGB", (40, 24), colour).save(path)
    return paths


@pytest.fixture(scope="session")
def word_encoder():
    def encode(sentences):
        vectors = np.zeros((len(sentences), 4096), np.float32)
        for vector, sentence in zip(vectors, sentences, strict=True):
            vector[[zlib.crc32(word.encode()) % len(vector) for word in sentence.lower().split()]] = 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return encode


class ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({**request, "path": self.path, "key": self.headers["Authorization"]})
        content = request["messages"][0]["content"]
        reply = self.server.refuse(request) or self.server.answer(
            content if isinstance(content, str) else content[-1]["text"]
        )
        if isinstance(reply, int):
            reply = reply, {"message": f"no luck with {self.headers['Authorization']}"}
        if isinstance(reply, tuple):
            status, body = reply[0], {"error": reply[1]}
        else:
            message = {"role": "assistant", "content": reply.removesuffix("…")}
            ending = "length" if reply.endswith("…") else "stop"
            status, body = 200, {"choices": [{"index": 0, "message": message, "finish_reason": ending}]}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """An OpenAI-compatible server. Its `answer` maps a prompt to a reply, an HTTP status, or a status and
    an error. A reply that ends in "…" was cut off. `refuse` sees the whole request first.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatHandler) as server:
        server.requests, server.answer, server.refuse = [], str.upper, lambda _: None
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
