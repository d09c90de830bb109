import json
from contextlib import suppress

import pytest
import torch
from conftest import EXAMPLES, invented_grades
from torch import nn

import grader
from grader.cli.train import stages
from grader.training.loop import Schedule, Validation, fit
from grader.training.run import Epoch, Run, Snapshots

QUESTIONS = EXAMPLES / "questions.yaml"


def stop_at(start):
    def progress(stage, share):
        if stage.startswith(start):
            raise KeyboardInterrupt

    return progress


class Noise:
    """Random targets, so that the validation loss soon rises."""

    def __init__(self, model):
        self.model, self.generator, self.steps = model, torch.Generator().manual_seed(1), 0

    def parameters(self):
        return list(self.model[2].parameters())

    def epoch(self):
        return list(torch.randn(3, 8, 5, generator=self.generator))

    def loss(self, batch, *, warmed_up):
        self.steps += 1
        return (self.model(batch[:, :4]) - batch[:, 4:]).square().mean()


def two_stages(run, epochs=4):
    """The weights that they end with, and the steps that they took."""
    torch.manual_seed(0)
    weights, steps = [], 0
    for stage in ("First", "Second"):
        model = nn.Sequential(nn.Linear(4, 6), nn.Dropout(0.3), nn.Linear(6, 1))
        task, losses = Noise(model), [0.5, 0.4, 0.6, 0.7, 0.1]

        def validate(losses=losses):
            return Validation(losses[len(run.history)])

        fit(model, task, Schedule(epochs, 0.1, 0.2), run, validate if stage == "First" else None, stage=stage)
        weights += [weight.tolist() for weight in model.parameters()]
        steps += task.steps
    return weights, steps


@pytest.mark.parametrize("finished", range(1, 10))
def test_a_run_that_stopped_after_any_epoch_of_any_stage_ends_as_an_unbroken_one(finished, tmp_path):
    unbroken, snapshots = Run(), Snapshots.beside(tmp_path / "model", "inputs")
    weights, steps = two_stages(unbroken, epochs=5)
    assert [epoch.stage for epoch in unbroken.history] == ["First"] * 4 + ["Second"] * 5
    with pytest.raises(KeyboardInterrupt):
        two_stages(Run(stop_at(unbroken.history[finished - 1].describe(5)), snapshots), epochs=5)
    resumed = Run(snapshots=snapshots)
    assert two_stages(resumed, epochs=5) == (weights, steps - 3 * finished)
    assert resumed.history == unbroken.history


def test_a_damaged_snapshot_is_named_and_not_used(tmp_path):
    snapshots, said = Snapshots.beside(tmp_path / "model", "inputs"), []
    unbroken = two_stages(Run(snapshots=snapshots))
    for path in snapshots.folder.iterdir():
        path.write_bytes(path.read_bytes()[:-10])
    assert two_stages(Run(lambda stage, share: said.append(stage), snapshots)) == unbroken
    assert "First: its snapshot is damaged, so it starts anew" in said


def test_the_same_call_again_finishes_an_interrupted_training(tiny_encoder, tiny_model, tmp_path):
    graded, said = invented_grades(300), []
    options = {"validation": invented_grades(240, seed=1), "encoder": str(tiny_encoder), "epochs": 3}
    with pytest.raises(KeyboardInterrupt):
        grader.train(graded, QUESTIONS, tmp_path / "m", **options, progress=stop_at("Training, epoch 2"))
    (snapshot,) = (path for path in tmp_path.rglob("*") if path.is_file())
    assert not any(text.encode() in snapshot.read_bytes() for text in graded["response"].to_pylist())

    result = grader.train(
        graded, QUESTIONS, tmp_path / "m", **options, progress=lambda stage, share: said.append(stage)
    )
    assert "Training: resuming after epoch 2" in said
    assert result.bundle.identity == grader.Scorer(tiny_model).bundle.identity
    history = json.loads((tiny_model / "checkpoint/history.json").read_text())
    assert [Epoch(**epoch) for epoch in history] == result.history
    assert [epoch.epoch for epoch in result.history] == [1, 2, 3]
    assert result.history[-1].loss < result.history[0].loss
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize("change", [{"seed": 1}, {"epochs": 3}, {"graded": invented_grades(61)}])
def test_other_grades_or_settings_start_anew(change, tiny_encoder, tmp_path):
    def said(until, **changed):
        lines, stop = [], stop_at(until)
        options = {"graded": invented_grades(60), "encoder": str(tiny_encoder), "epochs": 2} | changed
        with suppress(KeyboardInterrupt):
            grader.train(
                questions=QUESTIONS,
                output=tmp_path / "m",
                progress=lambda stage, share: (lines.append(stage), stop(stage, share)),
                **options,
            )
        return " ".join(lines)

    said("Training, epoch 1")
    assert "Not resuming" in said("Loading", **change)
    assert "resuming after epoch 1" in said("Training, epoch 1")
    assert "resuming after" not in said("Training, epoch 1", **change)
    assert len(list((tmp_path / ".m.resume").iterdir())) == 1


def test_a_plain_log_has_a_line_for_each_epoch(capsys):
    with stages() as progress:
        run = Run(progress)
        two_stages(run, epochs=2)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 4
    assert lines[1] == f"First, epoch 2 of 2: loss {run.history[1].loss:.4f}, validation loss 0.4000"
