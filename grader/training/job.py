"""`train`: from graded answers to a calibrated bundle, with its checkpoint inside.

Fitting heads needs only the base install, so torch is imported where the network is tuned or exported.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import msgspec

from grader.arrays import Floats
from grader.errors import GraderError, needs_extra
from grader.export.calibrating import calibrate, held_out_logits
from grader.export.sealing import ExportedNetwork, seal_bundle, write_bundle
from grader.inference import devices, runtime
from grader.inference.bundle import Bundle, open_bundle, starter_path
from grader.inference.calibration import is_one_sided
from grader.inference.manifest import CHECKPOINT_FOLDER
from grader.inference.model_folder import replacing
from grader.inference.network import Network
from grader.inference.word_order import WordOrder
from grader.networks.training_state import SavedNetwork, TrainingState, save_state
from grader.questions.question_file import dump_questions
from grader.responses.columns import DEFAULTS, ReadOptions
from grader.responses.labelled import NO_ANSWERS
from grader.responses.sources import Source
from grader.scoring.legibility import fragmentation_limit
from grader.scoring.new_questions import leaves_new_questions
from grader.text import digest, quote_name
from grader.training.accumulation import Base, Kept, carry_over, earlier_model
from grader.training.comparison import Comparison, compare
from grader.training.course import Course, QuestionSource, read_course
from grader.training.cross_fitting import CachedNetwork, cross_fit
from grader.training.fit_result import cross_fitted
from grader.training.options import Options, StageProgress, best_method, find_architecture
from grader.training.run import HISTORY, Epoch, Run, Snapshots
from grader.training.state import credited_tokens, describe, training_state


@dataclass(frozen=True)
class Training:
    """What `train` made. `accuracy` is on the `held_out` texts, by models that had not learnt from them."""

    bundle: Bundle
    held_out: int
    accuracy: float
    left_out: Counter[str]
    untrained_questions: list[str]
    comparison: Comparison | None
    method: str
    kept_questions: list[str]
    """Those of the earlier model in the output folder that these grades did not cover."""
    edited_questions: list[str]
    """Those of the earlier model that an edited question with the same answers replaced."""
    one_sided_questions: list[str]
    """Those that get no `auto` by confidence, since nearly all their grades are one score."""
    relearning_undone: bool
    """Whether heads were fitted after all, since the method asked for cost the kept questions `auto` rows."""
    better_method: str | None
    """The one that would gain more from this many grades, where `auto` had to fit heads."""
    history: list[Epoch]
    """The epochs of this training, those before an interruption too. `heads` and `brief` list none."""


@dataclass(frozen=True)
class _Trained:
    """A new model, in memory."""

    state: TrainingState
    network: SavedNetwork
    bundle: Bundle
    held_out_logits: Floats
    base_network: Network | None = None
    """The graphs that heads were fitted on, which have encoded the answers already."""


def train(
    graded: Source | Sequence[Source],
    questions: QuestionSource | Sequence[QuestionSource],
    output: Path | str,
    *,
    validation: Source | None = None,
    seed: int = 0,
    preset: str = "default",
    architecture: str = "asrrn",
    folds: int | None = None,
    encoder: str | None = None,
    cross_encoder: str | None = None,
    method: str = "auto",
    epochs: int | None = None,
    steps: int | None = None,
    precision: str = "int8",
    device: str = "auto",
    columns: ReadOptions = DEFAULTS,
    progress: StageProgress = lambda stage, share: None,
) -> Training:
    """Train from the starter, or from the pretrained `encoder`, and write the bundle to `output`.

    `graded` may include a `grades.sqlite`. A model that is already in `output` keeps its other questions.
    `method` is `heads`, `brief` or `full`. `auto` is `full` with 1,000 grades or more, or when `encoder`,
    `epochs` or `steps` is given, else `brief` with 25 or more for each question, else `heads`. It is also
    `heads` without the `train` extra, and where questions are added to a model.
    `progress` hears of each stage, and of each epoch's figures. An interrupted `full` training goes on from
    its last epoch when it is called again with the same grades and settings.
    """
    output = Path(output)
    options = Options(
        seed=seed,
        preset=preset,
        architecture=find_architecture(architecture),
        folds=folds,
        encoder=encoder,
        cross_encoder=cross_encoder,
        method=method,
        epochs=epochs,
        steps=steps,
        precision=precision,
        device=device,
    )
    course = read_course(
        graded if isinstance(graded, list | tuple) else [graded],
        questions if isinstance(questions, Sequence) and not isinstance(questions, str) else [questions],
        validation,
        columns,
    )
    with replacing(output) as draft:
        earlier, starter = earlier_model(output), open_bundle(starter_path())
        course, kept, edited = carry_over(earlier, course) if earlier else (course, None, [])
        planned, method, adding = _plan(course, kept, starter, options)
        snapshots = Snapshots.beside(output, _inputs(planned, options))
        if snapshots.of_other_inputs():
            progress("Not resuming the interrupted training, which had other grades or settings", 0)
        run = Run(progress, snapshots)
        trained = _train(planned, method, adding, starter, options, run)
        undone = bool(kept and not adding and kept.would_lose_by(course, trained.bundle))
        if kept and undone:
            snapshots.clear()
            _check_can_stay(kept)
            method, adding, run = "heads", kept, Run(progress)
            trained = _train(course, method, adding, starter, options, run)

        state, rival = trained.state, earlier.base.bundle if earlier else starter
        name = "the model that it replaces" if earlier else "the starter"
        reusable = trained.base_network if adding or not earlier else None
        if leaves_new_questions(rival) and rival.heads_for(course.questions).keys().isdisjoint(
            course.questions[key].fingerprint for key in state.held_out.by_question()
        ):
            name, rival, reusable = "the starter", starter, None
        right, counted = trained.held_out_logits.argmax(1) == state.held_out.labels, state.counted
        comparison = compare(
            name,
            rival,
            reusable or runtime.Graphs.of(rival, "cpu"),
            course.questions,
            state.held_out,
            right,
            earlier.grades.validation if earlier else NO_ANSWERS,
        )
        write_bundle(trained.bundle, draft, replaces=output)
        # Last, so that a run which is killed before the very end leaves no student's answer on disk.
        save_state(trained.state, trained.network, draft / CHECKPOINT_FOLDER)
    snapshots.clear()
    return Training(
        bundle=open_bundle(output),
        held_out=int(counted.sum()),
        accuracy=float(right[counted].mean()),
        left_out=course.left_out,
        untrained_questions=[
            q.id for q in course.questions.values() if q.fingerprint not in trained.state.heads
        ],
        comparison=comparison,
        method=method,
        kept_questions=kept.ids if kept else [],
        edited_questions=edited,
        one_sided_questions=[
            key
            for key, q in state.questions.items()
            if q.fingerprint in state.heads and is_one_sided(state.heads[q.fingerprint].graded_levels)
        ],
        relearning_undone=undone,
        better_method=None if options.required_method or undone else _better_method(method, course, adding),
        history=run.history,
    )


def _inputs(course: Course, options: Options) -> str:
    """A hash of all that decides which weights a training arrives at. The version stands for the starter."""
    settings = vars(options) | {"architecture": options.architecture.name, "device": None, "precision": None}
    grades = [[column.tolist() for column in vars(part).values()] for part in vars(course.grades).values()]
    return digest([version("grader"), settings, dump_questions(course.questions), grades])


def _plan(
    course: Course, kept: Kept | None, starter: Bundle, options: Options
) -> tuple[Course, str, Kept | None]:
    """What to train on, by which method, and the questions to keep as they are."""
    required = options.required_method
    if not kept:
        tunes = required or options.has_cross_encoder or can_tune()
        return course, options.method_for(course.grades.training) if tunes else "heads", None
    lacks_cross_encoder = options.has_cross_encoder and not kept.base.network.config.cross_encoder
    if kept.network_can_stay and required in (None, "heads") and not lacks_cross_encoder:
        return course, "heads", kept
    encoder = kept.base.bundle.manifest.origin.encoder
    if encoder != starter.manifest.origin.encoder and not options.encoder:
        raise GraderError(
            f"{kept.base.bundle.name} has to be trained again with all its questions, and it was trained "
            f"from the encoder '{encoder}'. Name the encoder with --encoder, or give -o a new folder."
        )
    # Without torch this fails, since falling back to heads would weaken the kept questions unasked.
    course = kept.with_their_grades(course)
    return course, options.method_for(course.grades.training), None


def _better_method(method: str, course: Course, kept: Kept | None) -> str | None:
    training = course.grades.training
    if method != "heads" or method == best_method(training):
        return None
    whole_course = best_method(kept.grades.training + training if kept else training)
    return None if whole_course == method else whole_course


def can_tune() -> bool:
    """Whether the `train` extra is installed."""
    try:
        return all(map(find_spec, ("torch", "onnx", "onnxscript")))
    except ImportError:  # An import hook may refuse a package this way.
        return False


def _check_can_stay(kept: Kept) -> None:
    if not kept.network_can_stay:
        raise GraderError(
            f"{kept.base.bundle.name} was left as it is: after this training, its other questions, such as "
            f"{quote_name(kept.ids[0])}, would have had clearly fewer `auto` rows. To accept that, name "
            "their graded files and --questions too. Or give -o a new folder."
        )


def _train(
    course: Course, method: str, kept: Kept | None, starter: Bundle, options: Options, run: Run
) -> _Trained:
    if method == "heads":
        return _fit_heads(course, kept.base if kept else Base.of(starter), kept, options, run.progress)
    return _tune(course, method, options, run)


def _fit_heads(
    course: Course, base: Base, kept: Kept | None, options: Options, progress: StageProgress
) -> _Trained:
    """The base's graphs are reused. Its checks may only get more lenient, so no kept question loses by it."""
    grades, bundle, seed = course.grades, base.bundle, options.seed
    network = CachedNetwork(devices.start(bundle, "cuda" if options.device == "cuda" else "cpu")[0])
    heads, out_of_fold = cross_fit(network, course.questions, grades.training, seed=seed, progress=progress)
    limit = fragmentation_limit(bundle.tokenizer.tokenise(list(grades.training.texts)), bundle.token_kinds)
    credited = credited_tokens(bundle.tokenizer, grades.both)
    state = training_state(
        course,
        cross_fitted(heads, course.questions, grades, out_of_fold, seed, kept.not_evidence if kept else None),
        describe(bundle.manifest.origin, "heads", grades.training, seed),
        new_questions=bundle.new,
        fragmentation_limit=max(limit, bundle.fragmentation_limit),
        word_order=WordOrder.calibrated(bundle.word_order.tables, credited, bundle.word_order.limit),
    )
    state = kept.added_to(state) if kept else state
    if options.precision == "fp32" and bundle.manifest.precision["cpu"] != "fp32":
        with needs_extra("train"):
            from grader.export.bundling import make_bundle
            from grader.networks.checkpoint import Checkpoint, load_model

            checkpoint = Checkpoint(**vars(state), model=load_model(base.network))
            return _Trained(state, base.network, *make_bundle(checkpoint, options.precision))
    logits = held_out_logits(state, network)
    sealed = seal_bundle(state, ExportedNetwork.of(bundle), calibrate(state, logits), logits)
    return _Trained(state, base.network, sealed, logits, network)


def _tune(course: Course, method: str, options: Options, run: Run) -> _Trained:
    with needs_extra("train"):
        from grader.export.bundling import make_bundle
        from grader.training.tuning import tune

        checkpoint = tune(course, method, options, run)
        run.progress("Exporting and verifying", 0)
        network = checkpoint.saved_network()
        history = {HISTORY: msgspec.json.format(msgspec.json.encode(run.history))} if run.history else {}
        network = replace(network, files={**network.files, **history})
        return _Trained(checkpoint, network, *make_bundle(checkpoint, options.precision))
