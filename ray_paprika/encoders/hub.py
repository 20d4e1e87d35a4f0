"""Loading pretrained models by name, with errors that say what to do."""

import logging
from typing import Any

from ray_paprika.errors import UserError, import_extra


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """`loader.from_pretrained(name)` for a transformers class."""
    import_extra("transformers", "video").logging.disable_progress_bar()
    # It warns of token ids in SigLIP 2's configuration that the model never uses.
    logging.getLogger("transformers.configuration_utils").setLevel(logging.ERROR)
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the model {name!r}: {str(error).splitlines()[0]}\n"
            "Give the name of a model on huggingface.co, or a folder that holds one."
        ) from error
