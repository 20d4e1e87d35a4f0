from itertools import islice

import pytest
import torch

from ray_paprika.errors import UserError
from ray_paprika.planning.drafting import draft
from ray_paprika.planning.local_model import LocalModel
from ray_paprika.planning.loss import coverage_reward, cross_entropy, customization_losses, rated_samples
from ray_paprika.planning.planner import add_lora, planning_prompt, steps_of, write_drafts
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import Prompt, numbered
from ray_paprika.planning.steering import Steering
from ray_paprika.planning.training import PlannerTraining
from ray_paprika.settings.planning import PlannerSettings

PLANS = [
    Plan(id=word, objective="tea", keywords=[word], steps=[f"add {word}"])
    for word in ("lemon", "honey", "milk")
]


def arbitrary_reward(plans):
    return [sum(map(ord, "".join(plan.steps))) % 10 / 10 for plan in plans]


def training(name, plans=PLANS, reward=arbitrary_reward, **options):
    settings = PlannerSettings(**{"model": name, "max_tokens": 8, "learning_rate": 1e-2, **options})
    model = LocalModel(name)
    add_lora(model, settings.lora_rank, seed=0)
    return PlannerTraining(model, plans, reward, settings, seed=0)


@pytest.mark.parametrize("kind", ["smolvlm", "llava"])
def test_the_picture_changes_the_plan(tiny_models, pictures, kind):
    plans = [
        Plan(id=colour, objective="tea", image=path, steps=[f"add {word}"])
        for (colour, path), word in zip(pictures.items(), ["lemon", "milk"], strict=True)
    ]
    run = training(tiny_models[kind], plans, epochs=120, customization=0, max_tokens=16, drafts=1)
    list(run.run())
    for plan in plans:
        assert write_drafts(plan.with_steps([]), run.model, run.settings) == [plan.steps]
    assert not [name for name in run.weights if "vision" in name or "lora" not in name]


def test_cross_entropy_is_that_of_transformers_on_the_reply(tiny_models):
    model, plan = LocalModel(tiny_models["text"]), PLANS[0]
    prompt = planning_prompt(plan)
    tokens = torch.tensor([model.tokenizer.encode(f"{model.chat(prompt)} {numbered(plan.steps)}</s>")])
    labels = tokens.clone()
    labels[:, : len(model.tokenizer.encode(model.chat(prompt)))] = -100
    torch.testing.assert_close(cross_entropy(model, plan), model.network(tokens, labels=labels).loss)


def test_batching_does_not_change_replies(tiny_models):
    model = LocalModel(tiny_models["text"])
    prompts = [Prompt("boil water and add tea"), Prompt("tea"), Prompt("add milk")]
    assert model(prompts, 6) == [model([prompt], 6)[0] for prompt in prompts]


def test_drafts_go_on_as_if_alone_when_others_finish(tiny_models):
    for name in tiny_models.values():
        model, prompt = LocalModel(name), Prompt("boil water and add tea")
        stop, seen = model.tokenizer.eos_token_id, []
        wanted = [
            [*model.tokenizer.encode(text, add_special_tokens=False), stop]
            for text in ("tea", "add milk and honey", "boil water")
        ]

        def choose(logits, replies, wanted=wanted, seen=seen):
            rows = [row for row, tokens in enumerate(wanted) if len(tokens) > len(replies[0])]
            seen.append(logits[rows.index(1)].clone() if 1 in rows else None)
            return torch.tensor([wanted[row][len(replies[0])] for row in rows])

        assert draft(model, prompt, 3, 50, choose) == wanted
        inputs = torch.cat([model.inputs([prompt])["input_ids"], torch.tensor([wanted[1][:-1]])], 1)
        whole = model.network(input_ids=inputs).logits[0, -len(wanted[1]) :].detach()
        whole[:, model.barred_tokens] = -torch.inf
        torch.testing.assert_close(torch.stack(seen), whole, atol=1e-4, rtol=1e-4)


def test_steering_favours_what_a_plan_still_lacks(tiny_models):
    tokenizer = LocalModel(tiny_models["text"]).tokenizer

    def changes(keywords, generic):
        steering = Steering(Plan(id="a", keywords=keywords, generic=generic, steps=[]), tokenizer, strength=2)
        [row] = steering(torch.zeros(1, len(tokenizer)), [tokenizer.encode("1. add lemon")])
        return {tokenizer.decode(token): row[token].item() for token in row.nonzero()}

    assert changes(["lemon", "honey"], ["boil", "pour"]) == {" honey": 2, "</s>": -2}
    assert changes(["milk"], ["add"]) == {" milk": 2}


def test_a_request_always_gets_the_same_plan(tiny_models):
    model, settings = LocalModel(tiny_models["text"]), PlannerSettings(max_tokens=8)
    first, _, again = (write_drafts(PLANS[row], model, settings) for row in (0, 1, 0))
    assert any(first) and first == again


def test_a_text_model_refuses_a_picture(tiny_models, pictures):
    request = Plan(id="a", image=pictures["blue"], steps=[])
    with pytest.raises(UserError, match="reads only text"):
        write_drafts(request, LocalModel(tiny_models["text"]), PlannerSettings())


def test_the_customization_gradient_estimates_that_of_the_expected_reward(tiny_models):
    """Over replies of one token, the expectation can be summed exactly."""
    run, request = training(tiny_models["text"]), PLANS[0]
    model, weights = run.model, list(run.weights.values())

    def gradient(loss):
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)])

    def reward(plans):
        return [float("".join(plan.steps).isascii()) for plan in plans]

    chances = model.network(**model.inputs([planning_prompt(request)])).logits[0, -1].softmax(0)
    rewards = reward([request.with_steps(steps_of(model.text([token]))) for token in range(len(chances))])
    exact = gradient(-chances @ torch.tensor(rewards))
    samples = rated_samples(model, request, reward, count=400, max_tokens=1)
    estimate = gradient(sum(customization_losses(model, request, samples)))
    assert float(estimate @ exact / (exact @ exact)) == pytest.approx(1, abs=0.3)


def test_lambda_weighs_the_customization_gradient(tiny_models):
    def gradient(customization):
        run = training(tiny_models["text"], customization=customization)
        run.customize(PLANS[0])
        return torch.cat([weight.grad.flatten() for weight in run.weights.values()])

    assert gradient(1e-3).norm() > 0
    torch.testing.assert_close(gradient(1e-2), 10 * gradient(1e-3))


def test_one_sample_at_a_time_holds_activations(tiny_models):
    run, events = training(tiny_models["text"]), []
    head = run.model.network.get_output_embeddings()
    head.register_forward_hook(lambda *_: events.append("forward") if torch.is_grad_enabled() else None)
    next(iter(run.weights.values())).register_hook(lambda _: events.append("backward"))
    run.customize(PLANS[0])
    assert events == ["forward", "backward"] * run.settings.samples


def test_an_unrated_sample_is_left_out_and_not_taken_as_zero(tiny_models):
    model = training(tiny_models["text"]).model
    samples = rated_samples(model, PLANS[0], lambda _: [0.5, None, 0.5], 3, 4)
    assert [sample.reward for sample in samples] == [0.5, 0.5]
    assert not list(customization_losses(model, PLANS[0], samples))
    assert coverage_reward([PLANS[0], Plan(id="a", steps=[])]) == [1, None]


def test_a_restart_changes_nothing(tiny_models, tmp_path):
    whole, first, second = (training(tiny_models["text"], epochs=3, batch_size=2) for _ in range(3))
    figures = list(whole.run())
    early = list(islice(first.run(), 2))
    first.save_state(tmp_path)
    second.load_state(tmp_path)
    assert early + list(second.run()) == figures
    torch.testing.assert_close(second.weights, whole.weights)
