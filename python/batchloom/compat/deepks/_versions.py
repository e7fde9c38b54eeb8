"""The versions of DeePKS, and what their readers do differently."""

from typing import NamedTuple

from batchloom._util.checks import choice


class Version(NamedTuple):
    name: str
    labels: tuple[str, ...]  # that it reads beyond those of DeePKS-kit's master branch
    projections: str = "phialpha"  # the file that can take the place of `vdp`
    waves: str = "lb_phi"
    basis: str = "L_inv"  # the key of the overlap matrix's factor


_K_SPACE = ("lb_s", "lb_o", "lb_vd")
LATER_LABELS = (*_K_SPACE, "lb_vdr")

KIT_MASTER = Version("kit-master", ())
KIT_DEVELOP = Version("kit-develop", _K_SPACE, projections="psialpha", waves="lb_psi")
L_DEVELOP = Version("L-develop", _K_SPACE, basis="trans_matrix")
L_4449596 = Version("L-4449596", LATER_LABELS)
L_00E8A7B = Version("L-00e8a7b", LATER_LABELS, basis="trans_matrix")
_ALL = (KIT_MASTER, KIT_DEVELOP, L_DEVELOP, L_4449596, L_00E8A7B)


def possible_versions(name: str | None) -> list[Version]:
    """The named version, or else all."""
    if name is not None:
        choice("version", name, [each.name for each in _ALL])
    return [each for each in _ALL if name in (None, each.name)]


def disagreement(subject: str) -> ValueError:
    names = ", ".join(repr(each.name) for each in _ALL)
    return ValueError(
        f"the versions of DeePKS disagree on {subject}; pass your trainer's as version=, "
        f"one of {names}"
    )
