"""What a judge model is asked. An answer that cannot be read is None, never a low score."""

import json
import re
from collections.abc import Sequence

from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import Chat, Prompt, numbered

RELEVANCE = """Rate how well a plan serves an objective and a user's keywords.
5: it reaches the objective and makes sense of every keyword
4: it reaches the objective and uses most keywords
3: it reaches the objective but uses few keywords
2: it is on the subject but would not reach the objective
1: it is about something else

Objective: make tea
Keywords: lemon, honey
1. boil water
2. steep the tea
Rating: 3

Objective: make tea
Keywords: lemon, honey
1. loosen the nuts
2. lift the car
Rating: 1

Objective: make tea
Keywords: lemon, honey
1. steep the tea in boiling water
2. stir in honey and lemon juice
Rating: 5

Objective: {objective}
Keywords: {keywords}
{steps}
Answer with one digit from 1 to 5.
Rating:"""

MATCHING = """For each predicted step, give the number of the reference step that is the same action,
or 0 if there is none. Answer with one JSON list.

Reference:
1. boil water
2. add tea
Predicted:
1. drop in a green tea bag
2. warm the cup
3. bring the kettle to a boil
Answer: [2, 0, 1]

Reference:
{reference}
Predicted:
{predicted}
Answer:"""

# The three questions of the paper's Table B.
LABEL_QUESTIONS = {
    "alignment": "How well does the plan align with the instructions given in the video?",
    "effectiveness": "How effectively does the plan achieve the end state shown in the video?",
    "customization": "How well is the plan customized to the specific example shown in the video?",
}
LABEL_RATING = """{video}

Plan to {objective}:
{steps}

{question}
Answer with one digit: 1 not at all, 2 a little, 3 neutral, 4 somewhat, 5 very.
Rating:"""

DIGIT = r"([1-5])(?:\s*(?:/|out of)\s*5)?"
# A digit that opens the reply or follows "Rating:", but not one that opens a list or a range.
RATING = re.compile(
    rf"(?:^|(?:rating|score|answer)(?: is|:))[\s*]*{DIGIT}[*.]*[ ]*(?:$|\n|[(:,-]\s*[a-z])", re.I
)


def read_rating(reply: str) -> int | None:
    found = RATING.search(reply.strip())
    return int(found[1]) if found else None


def read_matches(reply: str, references: int, predictions: int) -> list[int | None] | None:
    try:
        numbers = json.loads(re.findall(r"\[[\d,\s]*\]", reply)[-1])
    except (IndexError, ValueError):
        return None
    if len(numbers) != predictions or any(number > references for number in numbers):
        return None
    return [number - 1 if number else None for number in numbers]


def rate_relevance(plans: Sequence[Plan], judge: Chat) -> list[int | None]:
    """a-Relevance, from 1 to 5."""
    texts = [
        RELEVANCE.format(
            objective=p.objective, keywords=", ".join(p.keywords) or "none", steps=numbered(p.steps)
        )
        for p in plans
    ]
    return [read_rating(reply) for reply in judge([Prompt(text) for text in texts])]


def match_steps(pairs: Sequence[tuple[Plan, Plan]], judge: Chat) -> list[list[int | None] | None]:
    """For each pair of reference and prediction, the reference step that each predicted step stands for."""
    asked = {
        row: Prompt(MATCHING.format(reference=numbered(reference.steps), predicted=numbered(predicted.steps)))
        for row, (reference, predicted) in enumerate(pairs)
        if reference.steps and predicted.steps
    }
    replies = dict(zip(asked, judge(list(asked.values())), strict=True))
    return [
        read_matches(replies[row], len(reference.steps), len(predicted.steps))
        if row in replies
        else [None] * len(predicted.steps)
        for row, (reference, predicted) in enumerate(pairs)
    ]


def rate_labels(labels: Sequence[tuple[Plan, Prompt]], judge: Chat) -> list[dict[str, int | None]]:
    """For each pseudo label and the description of its video, a rating on every question."""
    prompts = [
        Prompt(
            LABEL_RATING.format(
                video=video.text, objective=plan.objective, steps=numbered(plan.steps), question=q
            ),
            video.pictures,
        )
        for plan, video in labels
        for q in LABEL_QUESTIONS.values()
    ]
    ratings = map(read_rating, judge(prompts))
    return [{name: next(ratings) for name in LABEL_QUESTIONS} for _ in labels]
