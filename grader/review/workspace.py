"""What a review works on: its files, as they are now, and what the model makes of the answers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from threading import RLock

from grader.files import file_state
from grader.grades.intake import take_in_folder
from grader.grades.store import GradeStore
from grader.jobs.file import gather_grades, score_job
from grader.jobs.job import Job
from grader.jobs.same_quiz import check_same_quiz
from grader.jobs.summary import Summary
from grader.questions.bank import QuestionBank
from grader.questions.plain import keeps_tags
from grader.questions.question_file import read_questions
from grader.review.opening import check_output, in_turn, read_answered, with_questions
from grader.review.roll import Roll
from grader.review.sitting import Sitting
from grader.review.stored_sitting import StoredSitting, inspect_class
from grader.review.vectors import CachedNetwork


class Workspace:
    """Each `turn` first takes in any change to the export, the question file or the scored file.

    `renumbered` is called when such a change has given the groups of the roll other numbers.
    """

    def __init__(self, job: Job, seed: int | None, renumbered: Callable[[], None]) -> None:
        check_output(job)
        self.job, self.scorer = with_questions(job, job.start_scorer())
        self._on_encoded: Callable[[int], None] = lambda count: None
        for scorer in filter(None, (self.scorer, self.scorer.starter)):
            cached = CachedNetwork(
                scorer.predictor.network, uses_heads=not scorer.bundle.grades_new_questions
            )
            cached.on_encoded = lambda count: self._on_encoded(count)
            scorer.predictor.network = cached
        self._questions_state, self._source_state = file_state(self.job.question_file), file_state(job.source)
        self.answered = read_answered(self.job, self.questions)
        self.store, self._output_state = GradeStore(job.store), file_state(job.output)
        with self.store:
            intakes = gather_grades(self.job, self.questions, self.store)
            check_same_quiz(self.job, self.questions, self.store, needs_proof=True)
        self.notes = [note for intake in intakes for note in intake.notes()]
        self.lock = RLock()
        self.is_written = False
        """Whether there has been no turn since the scored file was written."""
        self._stored: StoredSitting | None = None
        self._seed, self._renumbered, self._is_preparing = seed, renumbered, False

    @property
    def questions(self) -> QuestionBank:
        return self.scorer.questions

    @property
    def is_ready(self) -> bool:
        """Whether the model has read the answers. Until then a sitting has no question."""
        return bool(self._stored and self._stored.is_ready)

    def prepare(self, progress: Callable[[int, int], None] | None) -> None:
        """Let the model read the answers, while other threads take their turns without it."""
        total, done = len(self.answered.table["response"].unique()), 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(min(done, total), total)

        self._on_encoded, self._is_preparing = advance, True
        try:
            while not self.is_ready:  # A change of scale meanwhile starts it again, with the vectors at hand.
                with self.lock:
                    stored, scorer = self._catch_up(), self.scorer
                inspected = inspect_class(stored.roll, scorer, scorer.questions)
                with self.lock:
                    if not stored.is_ready:
                        stored.take(inspected)
        finally:
            self._on_encoded, self._is_preparing = lambda count: None, False
        with self.turn():
            pass

    @contextmanager
    def turn(self, *, writes: bool = False, needs_model: bool = False) -> Iterator[tuple[Sitting, Roll]]:
        with self.lock:
            self.is_written, stored = False, self._catch_up()
            if stored.is_ready or needs_model or not self._is_preparing:
                stored.use(self.scorer)
            with stored.turn(writes=writes) as sitting:
                yield sitting, stored.roll

    def write(self) -> Summary:
        with self.lock:
            with self.turn(needs_model=True):
                assert self._stored
            self._stored.keep_suggestions()
            with in_turn(self.job.output):
                # With no agreement named, it also keeps what the teacher accepted at a lower one.
                summary = score_job(replace(self.job, agreement=None), self.scorer)
            self.is_written = True
            return summary

    def use(self, questions: QuestionBank, path: Path | None = None) -> None:
        """Go on with other questions, which are as their file has them. `path` is that file, if it is new."""
        if path:
            self.job = replace(self.job, questions=path)
        state, banks = file_state(self.job.question_file), (self.questions, questions)
        before, after = ([(q.fingerprint, keeps_tags(q)) for q in bank.values()] for bank in banks)
        if before != after:
            self._read_again(questions)
        self.scorer, self._questions_state = self.scorer.with_questions(questions), state

    def _catch_up(self) -> StoredSitting:
        job = self.job
        if job.question_file and file_state(job.question_file) != self._questions_state:
            self.use(read_questions(job.question_file))
        if (state := file_state(job.source)) != self._source_state:
            self._read_again(self.questions)
            self._source_state = state
        if (state := file_state(job.output)) != self._output_state:
            # Someone typed in the scored file meanwhile. A fault there waits until it is written again.
            take_in_folder(self.store, job.output.parent, self.questions, job.input)
            self._output_state = state
        self._stored = self._stored or StoredSitting(
            self.answered.table, self.scorer, self.store, job.agreement, self._seed
        )
        return self._stored

    def _read_again(self, questions: QuestionBank) -> None:
        answered = read_answered(self.job, questions)
        if not answered.table.equals(self.answered.table):
            self._renumbered()
        self.answered, self._stored = answered, None
