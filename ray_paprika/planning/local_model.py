"""A transformers chat model in this process, with or without eyes."""

import itertools
import os
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from ray_paprika.encoders.hub import load_pretrained
from ray_paprika.errors import UserError
from ray_paprika.hardware import cpu_has_bf16
from ray_paprika.planning.attention import pack_heads
from ray_paprika.planning.prompts import Prompt, Reply

BATCH_SIZE = 16

# On CPUs PyTorch keeps a bf16 kernel of about 0.6 MB for each shape, in two caches of 1,024, and each
# length of text has new shapes. They lie among the activations, so the heap grows by gigabytes. One pass
# needs a few dozen. The limits are read at the first product, so they are set on import.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


class LocalModel:
    def __init__(self, name: str, device: str = "cpu") -> None:
        self.name = name
        config = load_pretrained(transformers.AutoConfig, name)
        self.sees = hasattr(config, "vision_config")
        reader = transformers.AutoProcessor if self.sees else transformers.AutoTokenizer
        self.processor = load_pretrained(reader, name)
        self.tokenizer = self.processor.tokenizer if self.sees else self.processor
        if not self.processor.chat_template:
            raise UserError(f"The model {name!r} has no chat template. Choose an instruction-tuned one.")
        self.tokenizer.padding_side = "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        if self.sees and getattr(self.processor.image_processor, "do_image_splitting", False):
            self.processor.image_processor.do_image_splitting = False  # SmolVLM: one tile a picture, not 17
        loader = transformers.AutoModelForImageTextToText if self.sees else transformers.AutoModelForCausalLM
        cpu_gains = config.dtype != torch.float32 and cpu_has_bf16()
        dtype = torch.bfloat16 if device != "cpu" or cpu_gains else torch.float32
        self.network = load_pretrained(loader, name, dtype=dtype).to(device).eval()
        if device == "cpu":
            pack_heads(self.network)
        # A written picture placeholder would have no picture to stand for.
        self.barred_tokens = [self.network.config.image_token_id] if self.sees else []

    def chat(self, prompt: Prompt) -> str:
        """The prompt in the model's own chat format, ready for a reply."""
        if prompt.pictures and not self.sees:
            raise UserError(
                f"The model {self.name!r} reads only text. Choose one that sees, give no picture, "
                "or for a teacher or a judge set pictures=false."
            )
        parts = [*[{"type": "image"}] * len(prompt.pictures), {"type": "text", "text": prompt.text}]
        turn = {"role": "user", "content": parts if self.sees else prompt.text}
        return self.processor.apply_chat_template([turn], tokenize=False, add_generation_prompt=True)

    def inputs(self, prompts: Sequence[Prompt]) -> Any:
        """A batch of prompts that all have pictures, or all have none."""
        texts = [self.chat(prompt) for prompt in prompts]
        pictures = {"images": [list(prompt.pictures) for prompt in prompts]} if prompts[0].pictures else {}
        opened = texts[0].startswith(self.tokenizer.bos_token or "")
        batch = self.processor(
            text=texts, **pictures, padding=True, add_special_tokens=not opened, return_tensors="pt"
        )
        return batch.to(self.network.device)

    def reply_tokens(self, prompt: Prompt, reply: str) -> list[int]:
        """The tokens that follow the prompt when the model gives this reply and stops."""
        before = self.chat(prompt)
        whole = before + ("" if before[-1].isspace() else " ") + reply
        prompt_length = len(self.tokenizer.encode(before))
        return [*self.tokenizer.encode(whole)[prompt_length:], self.tokenizer.eos_token_id]

    def log_probabilities(self, prompt: Prompt, tokens: Sequence[int]) -> torch.Tensor:
        """Of each token of a reply. Logits are computed for the reply alone."""
        inputs = self.inputs([prompt])
        reply = torch.tensor([tokens], device=self.network.device)
        inputs["input_ids"] = torch.cat([inputs["input_ids"], reply[:, :-1]], dim=1)
        inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
        logits = self.network(**inputs, logits_to_keep=len(tokens), use_cache=False).logits[0]
        return -torch.nn.functional.cross_entropy(logits.float(), reply[0], reduction="none")

    @torch.no_grad()
    def generate(self, prompts: Sequence[Prompt], max_tokens: int) -> list[list[int]]:
        """The tokens of each greedy reply, up to its stop token."""
        inputs, stop = self.inputs(prompts), self.tokenizer.eos_token_id
        limits = {"max_new_tokens": max_tokens, "eos_token_id": stop, "pad_token_id": stop}
        output = self.network.generate(
            **inputs, **limits, do_sample=False, suppress_tokens=self.barred_tokens or None
        )
        rows = output[:, inputs["input_ids"].shape[1] :].tolist()
        return [row[: row.index(stop) + 1] if stop in row else row for row in rows]

    def text(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def __call__(self, prompts: Sequence[Prompt], max_tokens: int) -> list[Reply]:
        """One reply to each prompt. Prompts of like length go together, since they pad least."""
        replies: dict[int, Reply] = {}
        for pictures in {len(prompt.pictures) for prompt in prompts}:
            rows = [row for row, prompt in enumerate(prompts) if len(prompt.pictures) == pictures]
            rows.sort(key=lambda row: len(prompts[row].text))
            for batch in itertools.batched(rows, BATCH_SIZE):
                generated = self.generate([prompts[row] for row in batch], max_tokens)
                for row, tokens in zip(batch, generated, strict=True):
                    replies[row] = Reply(self.text(tokens), tokens[-1] != self.tokenizer.eos_token_id)
        return [replies[row] for row in range(len(prompts))]
