"""R formulas and a frame -> design matrices, and the encoder that treats new data in the same way."""

from propreg.formula.design import Design, GroupTerm, SmoothTerm
from propreg.formula.encoder import Encoded, Encoder
from propreg.formula.frame import ModelFrame, build_frame

__all__ = ["Design", "Encoded", "Encoder", "GroupTerm", "ModelFrame", "SmoothTerm", "build_frame"]
