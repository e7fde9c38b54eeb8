import sys


def called_by_lightning() -> bool:
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
        if frame.f_globals.get("__name__", "").startswith(
            ("lightning.pytorch.", "pytorch_lightning.")
        ):
            return True
    return False
