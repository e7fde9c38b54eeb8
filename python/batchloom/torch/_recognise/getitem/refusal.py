_ADVICE = "do that once in __init__, or on whole batches in the training loop"


class Refusal(Exception):
    """What the code does that has no proof, such as "calls print()", and what to change."""

    def __init__(self, operation: str, advice: str = _ADVICE) -> None:
        super().__init__(operation, advice)
        self.operation, self.advice = operation, advice
        self.places: list[str] = []  # from the outermost call inwards

    def at(self, function: str, file: str, line: int | None) -> "Refusal":
        self.places.append(f"{function} ({file}, line {line})")
        return self

    @property
    def cause(self) -> str:
        ends = self.places[:1] + self.places[1:][-1:]
        return f"{', through '.join(ends) or 'the dataset'} {self.operation}"

    def __str__(self) -> str:
        return f"{self.cause}; {self.advice}"
