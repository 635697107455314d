"""Which of the turn format's steps a language model takes."""

from dataclasses import dataclass

SEQ2SEQ = "seq2seq"  # an encoder-decoder model, which takes none of them
KINDS = ("luster", "delex", "chitchat", "modular", SEQ2SEQ)


@dataclass(frozen=True)
class Steps:
    kind: str = "luster"
    emotional: bool = True  # whether there are emotion and conduct steps

    @property
    def tracks(self) -> bool:
        """Whether the model that writes the response also tracks the state and chooses the actions."""
        return self.kind in ("luster", "delex")

    @property
    def delexicalised(self) -> bool:
        """Whether actions are chosen with no values, and with no entity in sight."""
        return self.kind in ("delex", "modular")
