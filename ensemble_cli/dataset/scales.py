"""The order of labels that are words, where they come from a well-known scale."""

import re

_SCALES = (
    "none|no, very low, low, medium|moderate|mid|normal|average, high, very high, critical|extreme",
    "terrible|awful, very bad|very poor, bad|poor, fair|ok|okay|average|neutral, good, very good, "
    "great|premium, excellent|ideal, outstanding",
    "none|absent|normal, minimal, mild|minor|slight, moderate, severe|major|serious, very severe, "
    "critical|extreme",
    "never, rarely|seldom, sometimes|occasionally, often|frequently, very often|usually, always",
    "tiny|xs, small|s|short, medium|m, large|big|l|long, very large|huge|xl",
    "strongly disagree, disagree, neutral, agree, strongly agree",
    "very dissatisfied, dissatisfied|unsatisfied, neutral, satisfied, very satisfied",
    "extremely negative, very negative, negative, neutral, positive, very positive, "
    "extremely positive",
)


def in_usual_order(labels: list[str]) -> list[str] | None:
    words = {label: re.sub(r"[\W_]+", " ", label.lower()).strip() for label in labels}
    for scale in _SCALES:
        places = {word: at for at, step in enumerate(scale.split(", ")) for word in step.split("|")}
        found = {label: places[word] for label, word in words.items() if word in places}
        if len(set(found.values())) == len(labels):
            return sorted(labels, key=found.__getitem__)
    return None
