"""`grader info`."""

import platform

import typer

from grader.cli import options


def info(model: options.Model = None, device: options.Device = options.DeviceChoice.AUTO) -> None:
    """Show versions, the device that will be used and why, and the model's card."""
    from importlib.metadata import version

    from grader.inference import sessions
    from grader.scoring.scorer import Scorer

    scorer = Scorer(model, device=device.value)
    bundle = scorer.bundle
    lines = [
        f"grader {version('grader')}, Python {platform.python_version()}, ONNX Runtime {sessions.VERSION}",
        f"Device: {scorer.device.name}, because {scorer.device.why}",
        f"Model: {bundle.name} ({bundle.identity[:12]}), format version {bundle.manifest.format_version}",
        "",
        bundle.card,
    ]
    typer.echo("\n".join(lines).rstrip())
