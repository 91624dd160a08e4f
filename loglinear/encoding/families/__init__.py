"""The families of weights. To add one, write its `Family` and put it at the end of the list."""

from loglinear.encoding.families.base import Family
from loglinear.encoding.families.bias import Bias
from loglinear.encoding.families.edges import Edges
from loglinear.encoding.families.factored import Factored
from loglinear.encoding.families.factors import Factors, JointFactors
from loglinear.encoding.families.inputs import Inputs
from loglinear.encoding.families.joint import Joint
from loglinear.encoding.families.shared import SharedByLabels
from loglinear.encoding.families.transitions import Transitions
from loglinear.encoding.families.triples import SeenTriples

# In the order that they take in w. A family's number is that of its grid in the layout.
_KINDS = (
    Bias,
    Inputs,
    Joint,
    Transitions,
    Edges,
    Factors,
    JointFactors,
    Factored,
    SharedByLabels,
    SeenTriples,
)
FAMILIES: list[Family] = [kind(number) for number, kind in enumerate(_KINDS)]
# For code that means one family in particular.
BIAS, INPUT, JOINT, TRANSITION, EDGE, FACTOR, JOINT_FACTOR = range(7)
TEMPLATED = [family.number for family in FAMILIES if family.templated]
