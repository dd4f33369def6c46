"""The cosine that a model gives unrelated texts, put on the default model's scale."""

import numpy as np

from nearfar.domain.embedded import Vector

# No question is answered by, or shares a subject with, any of the statements.
QUESTIONS = (
    "when is my dentist appointment?",
    "which database did we choose for billing",
    "What was the name of that jazz album?",
    "how much rent do I pay",
    "Who won the chess tournament?",
    "reason the visa application was refused",
    "Where did I park at the airport?",
    "what size of running shoes do I wear?",
)
STATEMENTS = (
    "The soup needs more salt and another twenty minutes on a low flame.",
    "Glaciers carve wide valleys as they creep downhill.",
    "Our cat hides under the bed whenever it thunders.",
    "She is knitting a green scarf for her nephew.",
    "Please water the tomatoes twice a week, and pinch out the side shoots once they flower.",
    "The Romans built aqueducts to supply their baths.",
    "I finally understood why the moon always shows us the same face.",
    "The printer upstairs has run out of toner again.",
    "He painted the fence on Saturday, but it rained before the second coat had dried.",
    "Octopuses can change colour to match the sea bed.",
    "My grandmother taught me to fold paper cranes.",
    "Irregular verbs are the hardest part of learning Portuguese.",
)
# The default model's mean over these pairs, rounded up so that it has no floor on any processor.
_DEFAULT_MODELS_MEAN = 0.02
_HIGHEST_FLOOR = 0.95


def measure_floor(questions: Vector, statements: Vector) -> float:
    """The floor at which `(cosine - floor) / (1 - floor)` scores unrelated texts as the default does."""
    mean = float(np.mean(questions @ statements.T))
    floor = (mean - _DEFAULT_MODELS_MEAN) / (1 - _DEFAULT_MODELS_MEAN)
    return round(min(max(floor, 0.0), _HIGHEST_FLOOR), 3)
