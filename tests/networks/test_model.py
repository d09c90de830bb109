import pytest
import torch
import transformers
from conftest import make_encoder

from grader import GraderError
from grader.inference.manifest import GraphConfig
from grader.networks.asrrn import AsRRN
from grader.networks.encoder import Layout
from grader.networks.pretrained import load_pretrained
from grader.training.losses import contrastive_loss, objective, ordinal_loss

HIDDEN_SIZE = 8


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
@torch.no_grad()
def test_a_pretrained_encoder_computes_what_transformers_does(family, tmp_path):
    folder = make_encoder(tmp_path, family)
    encoder, tokenizer, _, _ = load_pretrained(str(folder))
    text = "It did not get any sunlight."
    ids, lengths = map(
        torch.tensor, tokenizer.add_special_tokens(tokenizer.tokenise([text]), torch.arange(1).numpy())
    )
    assert ids[0].tolist() == transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids

    layout = Layout(lengths, ids.shape[1])
    states = encoder.norm(encoder.embeddings(ids) + encoder.positions[: ids.shape[1]])
    for layer in encoder.layers:
        third_token = layer.pooled(states[:, 2:3], states, layout)
        states = layout.unpack(layer(layout.pack(states), layout))
        torch.testing.assert_close(third_token, states[:, 2:3], atol=1e-5, rtol=1e-4)
    expected = transformers.AutoModel.from_pretrained(folder)(ids.long()).last_hidden_state
    torch.testing.assert_close(states, expected, atol=1e-5, rtol=1e-4)


@torch.no_grad()
def test_xlnet_padded_on_the_right_computes_what_transformers_does_on_the_left(tmp_path):
    folder = make_encoder(tmp_path, "xlnet")
    encoder, tokenizer, _, _ = load_pretrained(str(folder))
    texts = ["It did not get any sunlight.", "No water."]
    theirs = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    assert theirs.attention_mask[1, 0] == 0
    ids, lengths = map(
        torch.tensor, tokenizer.add_special_tokens(tokenizer.tokenise(texts), torch.arange(2).numpy())
    )
    assert ids[1, : lengths[1]].tolist() == theirs.input_ids[1, -lengths[1] :].tolist()

    states = transformers.AutoModel.from_pretrained(folder)(theirs.input_ids, theirs.attention_mask)[0]
    mean = (states * theirs.attention_mask[..., None]).sum(1) / lengths[:, None]
    expected = torch.nn.functional.layer_norm(mean, [32])
    torch.testing.assert_close(encoder.eval()(ids, lengths)[:, :32], expected, atol=1e-4, rtol=1e-4)


def test_another_family_of_encoder_is_refused(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(GraderError, match=r"type gpt2.*bert, roberta"):
        load_pretrained(str(tmp_path))


def graph_and_inputs(steps=2, references=5, levels=3):
    torch.manual_seed(steps)
    membership = torch.eye(levels)[torch.arange(references) % levels][None]
    inputs = {"answers": vectors(4), "context": vectors(1), "question": vectors(1)}
    inputs |= {"references": vectors(references)[None], "membership": membership}
    return AsRRN(HIDDEN_SIZE, GraphConfig(16, steps, containment=True)).eval(), inputs | {
        "credits": torch.linspace(0, 1, levels)[None]
    }


def vectors(count):
    halves = torch.nn.functional.layer_norm(torch.randn(count, 2, HIDDEN_SIZE), [HIDDEN_SIZE]).flatten(1)
    return torch.cat([halves, torch.rand(count, 1)], 1)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_neither_the_order_of_references_nor_padding_changes_the_logits(steps):
    graph, inputs = graph_and_inputs(steps)
    order = torch.tensor([3, 0, 4, 2, 1])
    changed = {
        "references": torch.cat([inputs["references"][:, order], vectors(2)[None]], 1),
        "membership": torch.nn.functional.pad(inputs["membership"][:, order], (0, 2, 0, 2)),
        "credits": torch.nn.functional.pad(inputs["credits"], (0, 2)),
    }
    torch.testing.assert_close(graph(**inputs | changed)[0][:, :3], graph(**inputs)[0], atol=1e-4, rtol=1e-4)


def test_the_context_reaches_the_answer_in_two_steps_and_not_in_one():
    for steps, reaches in ((1, False), (2, True)):
        graph, inputs = graph_and_inputs(steps)
        assert torch.equal(graph(**inputs)[0], graph(**inputs | {"context": vectors(1)})[0]) != reaches


@pytest.mark.parametrize("levels", [2, 3, 7])
def test_an_answer_leans_to_the_score_of_the_reference_that_it_equals(levels):
    graph, inputs = graph_and_inputs(references=levels, levels=levels)
    logits, similarity = graph(**inputs | {"answers": inputs["references"][0]})
    assert logits.argmax(1).tolist() == similarity.argmax(1).tolist() == list(range(levels))


def test_a_question_without_references_has_finite_logits_and_gradients():
    graph, inputs = graph_and_inputs(references=1)
    inputs |= {name: torch.zeros_like(inputs[name]) for name in ("references", "membership", "context")}
    membership, levels = inputs["membership"].expand(4, -1, -1), inputs["credits"].expand(4, -1)
    objective(*graph(**inputs), membership, levels, torch.tensor([0, 1, 2, 0]), warmed_up=True).backward()
    assert all(weight.grad.isfinite().all() for weight in graph.parameters())


def test_the_contrastive_loss_takes_the_mean_for_the_top_score_and_the_nearest_for_others():
    similarity = torch.tensor([[0.1, 0.5, 0.2, 0.6]])
    membership, levels = torch.eye(3)[[0, 0, 2, 2]][None], torch.tensor([[0, 0.5, 1]])
    losses = [contrastive_loss(similarity, membership, levels, torch.tensor([level])) for level in range(3)]
    wrong, top = -torch.log_softmax(torch.tensor([0.5, 0.4]) / 0.1, 0)
    torch.testing.assert_close(torch.stack(losses), torch.tensor([wrong, 0, top]))


def test_the_ordinal_loss_is_the_size_of_a_sure_miss_and_ignores_padding():
    levels, top = torch.tensor([[0, 0.5, 1, 0]]), torch.tensor([2])
    sure = 30 * torch.eye(4)[:3] + torch.tensor([0, 0, 0, 100])
    assert [float(ordinal_loss(row[None], levels, top)) for row in sure] == pytest.approx(
        [1, 0.5, 0], abs=1e-6
    )


def test_the_ordinal_loss_is_least_for_the_true_probabilities():
    labels = torch.tensor([0, 0, 0, 1, 2, 2])
    logits = (labels.bincount() / 6).log().requires_grad_()
    ordinal_loss(logits.expand(6, 3), torch.tensor([[0, 0.25, 1]]), labels).backward()
    torch.testing.assert_close(logits.grad, torch.zeros(3))


def test_words_added_to_a_reference_lower_its_cosine_but_not_its_containment():
    graph, _ = graph_and_inputs()
    # Words are orthogonal and weigh 1 each. The reference is word 0, and the question is the last word.
    words = torch.eye(HIDDEN_SIZE)

    def text(chosen):
        bag = words[chosen].sum(0) * (HIDDEN_SIZE / len(chosen)) ** 0.5
        return torch.cat([bag, bag, torch.tensor([len(chosen) / (len(chosen) + 16)])])

    answers = torch.stack([text([0]), text([0, 1, 2, 3]), text([1, 2, 3, 4])])[:, None]
    one = torch.ones(1, 1, 1)
    relations, cosine = graph._compare(answers, text([-1])[None, None], text([0])[None, None], one, one)
    assert cosine[:, 0].tolist() == pytest.approx([1, 0.5, 0])
    assert (relations[:, 0, -2] / 4).tolist() == pytest.approx([1, 1, 0], abs=0.01)


@pytest.mark.parametrize(("references", "grows"), [(3, False), (5, False), (6, True)])
def test_the_centroids_gain_needs_a_second_reference_at_every_level(references, grows):
    graph, inputs = graph_and_inputs(references=references)
    gained = AsRRN(HIDDEN_SIZE, GraphConfig(16, containment=True, centroid_gain=1)).eval()
    gained.load_state_dict(graph.state_dict())
    assert torch.equal(gained(**inputs)[0], graph(**inputs)[0]) != grows
