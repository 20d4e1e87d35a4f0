"""Which texts a model cannot read, judged by its tokenizer.

To a model that knows only English, all Chinese sentences look alike, and so do many German ones.
"""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ray_paprika.encoders.hub import load_pretrained
from ray_paprika.errors import import_extra

WORD = re.compile(r"[^\W\d_]+")
TOKENS_OF_A_KNOWN_SCRIPT = 600  # English vocabularies hold a few hundred stray Chinese characters
SCRIPTS_OF_A_MULTILINGUAL_MODEL = 5
# An English vocabulary cuts English into about 4 letters a token, and other languages into 2 to 2.6.
LETTERS_PER_TOKEN, TOKENS_PER_WORD = 2.75, 1.5


class Languages:
    def __init__(self, model: str) -> None:
        self.tokenizer: Any = load_pretrained(import_extra("transformers", "video").AutoTokenizer, model)

    def unreadable(self, steps: Sequence[str]) -> list[bool]:
        """For each step of one article, whether the model cannot read it."""
        words = [WORD.findall(step) for step in steps]
        tokens = self.tokenizer([" ".join(step) for step in words], add_special_tokens=False)["input_ids"]
        if self._is_foreign([word for step in words for word in step], sum(map(len, tokens))):
            return [True] * len(steps)
        return [
            self.tokenizer.unk_token_id in ids or self._is_in_unknown_script("".join(step))
            for step, ids in zip(words, tokens, strict=True)
        ]

    def _is_foreign(self, words: list[str], tokens: int) -> bool:
        """Whether words in Latin letters fall into fragments. One step is too short to tell."""
        letters = "".join(words)
        if tokens <= TOKENS_PER_WORD * len(words) or len(letters) >= LETTERS_PER_TOKEN * tokens:
            return False
        is_latin = all(_script(letter) == "LATIN" for letter in set(letters))
        return is_latin and len(self._scripts) < SCRIPTS_OF_A_MULTILINGUAL_MODEL

    def _is_in_unknown_script(self, letters: str) -> bool:
        """A stray letter, as in "10 μl", does not count."""
        if letters.isascii():
            return False
        return sum(_script(letter) not in self._scripts for letter in letters) > len(letters) / 5

    @functools.cached_property
    def _scripts(self) -> set[str]:
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        counts = Counter(_script(word[0][0]) for text in texts if (word := WORD.search(text)))
        return {"LATIN"} | {script for script, count in counts.items() if count >= TOKENS_OF_A_KNOWN_SCRIPT}


@functools.cache
def _script(letter: str) -> str:
    return unicodedata.name(letter, "?").partition(" ")[0]
