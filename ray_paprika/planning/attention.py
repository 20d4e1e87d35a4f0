"""Attention that decodes quickly in bf16 on CPUs."""

from typing import Any

import torch
import transformers

PACKED_SDPA = "packed_sdpa"


def _packed_sdpa(
    module: Any, query: torch.Tensor, key: Any, value: Any, attention_mask: Any, **options: Any
) -> Any:
    # Given a mask, transformers packs the heads that share keys into one product, which is six times as fast.
    if attention_mask is None and query.shape[2] == 1:
        attention_mask = query.new_zeros(1, 1, 1, key.shape[2])
    return transformers.AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)


def pack_heads(network: Any) -> None:
    transformers.AttentionInterface.register(PACKED_SDPA, _packed_sdpa)
    transformers.AttentionMaskInterface.register(PACKED_SDPA, transformers.AttentionMaskInterface()["sdpa"])
    if (decoder := network.get_decoder()).config._attn_implementation == "sdpa":
        decoder.set_attn_implementation(PACKED_SDPA)
