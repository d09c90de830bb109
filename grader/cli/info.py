"""`grader info`."""

import platform
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from grader.cli import options
from grader.errors import GraderError

if TYPE_CHECKING:
    from grader.scoring.device_check import DeviceCheck

_CHECK = "Test the GPU in place of showing the card: agreement with the CPU, where each node runs, and speed."


def info(
    model: options.Model = None,
    device: options.Device = options.DeviceChoice.AUTO,
    check: Annotated[bool, typer.Option("--check", help=_CHECK)] = False,
) -> None:
    """Show versions, the device that will be used and why, and the model's card."""
    from importlib.metadata import version

    from grader.inference import sessions
    from grader.scoring.device_check import check_cuda_graphs
    from grader.scoring.scorer import Scorer

    scorer = Scorer(model, device=device.value)
    bundle, on_gpu = scorer.bundle, scorer.device.name == "cuda"
    typer.echo(
        f"grader {version('grader')}, Python {platform.python_version()}, ONNX Runtime {sessions.VERSION}\n"
        f"Device: {scorer.device.name}, because {scorer.device.why}\n"
        f"Model: {bundle.name} ({bundle.identity[:12]}), format version {bundle.manifest.format_version}\n"
    )
    if not check:
        typer.echo(bundle.card.rstrip())
        return
    if not on_gpu:
        typer.echo(
            "No GPU is in use, so the CUDA graphs run on the CPU. That tests the graphs, and no GPU.\n"
        )
    found = check_cuda_graphs(bundle, 0 if on_gpu else None)
    typer.echo("\n".join(_describe(found, "the GPU" if on_gpu else "the CPU")))
    if not all(comparison.passed for comparison in found.comparisons):
        raise GraderError(f"The CUDA graphs of {bundle.name} failed the check here. Grade with --device cpu.")


def _describe(found: "DeviceCheck", where: str) -> Iterator[str]:
    yield "Difference in probabilities, on invented answers, from"
    for one in found.comparisons:
        verdict = "ok" if one.passed else "FAILED"
        yield f"  {one.against}: {one.measure} {one.difference:.4f}, at most {one.limit:g}: {verdict}"
    yield "Nodes"
    for graph, providers in found.placement.items():
        for provider, operators in providers.items():
            listed = ", ".join(f"{count} {name}" for name, count in operators.most_common())
            yield f"  {graph}: {operators.total()} on {provider.removesuffix('ExecutionProvider')} ({listed})"
    yield "Answers a second through the network"
    yield f"  CUDA graphs on {where}: {found.answers_a_second['cuda']:,.0f}"
    yield f"  the CPU's own graphs: {found.answers_a_second['cpu']:,.0f}"
