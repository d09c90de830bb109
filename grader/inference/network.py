"""The interfaces behind which torch and ONNX Runtime, and the architectures, look alike."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

from grader.arrays import Floats, Ints
from grader.inference.heads import QuestionHead
from grader.inference.nodes import QuestionNodes
from grader.inference.pairs import PairNetwork
from grader.inference.tokens import TextTokenizer, Tokens

if TYPE_CHECKING:  # Opening a bundle does not load the runtime.
    from grader.inference.sessions import Runner

BatchDone = Callable[[Ints], None]
"""Called with the rows of each batch that has been encoded."""

HeadOfEachText = Iterable[QuestionHead | None]
"""For each text, the head of the question that it answers, if that is a trained one."""


class Network(Protocol):
    """A whole model, in torch or in ONNX Runtime."""

    @property
    def tokenizer(self) -> TextTokenizer: ...

    @property
    def runner(self) -> "Runner":
        """Where the heads run, and the threads on which answers are related."""

    @property
    def cross_encoder(self) -> PairNetwork | None:
        """The accurate preset's second network."""

    def encode(self, tokens: Tokens, done: BatchDone | None = None, heads: HeadOfEachText = ()) -> Floats:
        """One vector for each text."""

    def to_device(self, nodes: QuestionNodes) -> Any:
        """Put some questions' tensors on the device, where they stay for all their answers."""

    def relate(self, answers: Floats, questions: Any, places: Ints | None = None) -> tuple[Floats, Floats]:
        """Logits [B, K] and similarities [B, R] for answers [B, D] to a question that `to_device` gave.

        For several questions, all three lead with an axis G of `question_blocks`, and `places` [G] says
        which question each block answers.
        """


class Backend(Protocol):
    """What an architecture is built from, in torch or in ONNX Runtime."""

    @property
    def tokenizer(self) -> TextTokenizer: ...

    def run_encoder(self, tokens: Tokens, done: BatchDone | None = None) -> Floats:
        """The transformer's vector for each text."""

    def run_pooler(self, vectors: Floats) -> Floats:
        """Several of the transformer's vectors for each text [B, S, D] to one [B, D]."""


class Architecture:
    """How texts become vectors. This is AsRRN's way, and another architecture overrides what differs."""

    name = "asrrn"
    title = "An AsRRN"
    tokenizer_class = TextTokenizer
    grades_new_questions = True
    pooler_file: str | None = None
    """The graph for `Backend.run_pooler`, if the architecture has one."""

    def encode(
        self, backend: Backend, tokens: Tokens, done: BatchDone | None, heads: HeadOfEachText
    ) -> Floats:
        return backend.run_encoder(tokens, done)
