"""The settings from which a process, here or on a worker, starts its scorer."""

from dataclasses import dataclass
from pathlib import Path

from grader.questions.bank import QuestionBank
from grader.scoring.scorer import Scorer


@dataclass(frozen=True)
class Engine:
    """What a scorer is made from, apart from the questions."""

    model: Path | str | None
    device: str
    agreement: float

    def start(
        self, questions: Path | QuestionBank | None, threads: int | None = None, gpu: int = 0
    ) -> Scorer:
        return Scorer(
            self.model, questions, device=self.device, agreement=self.agreement, threads=threads, gpu=gpu
        )
