"""The names that people give to the parts of a split."""

import re
from collections.abc import Collection

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation"], "validation"),
    **dict.fromkeys(["dev", "devel", "development"], "validation"),
    **dict.fromkeys(["test", "testing", "holdout", "eval", "evaluation"], "test"),
}

_NAME = "|".join(sorted(SPLIT_NAMES, key=len, reverse=True))
_PADDING = r"(?:[\W_\d]|(?:set|data|audio|split|file|track|song|clip|wav|mp3)s?)*"
_PLAIN = re.compile(f"{_PADDING}({_NAME}){_PADDING}")
_AMONG_WORDS = re.compile(rf"(?:.*[\W_])?({_NAME})(?:set|data)?(?:[\W_\d].*)?")


def parts_named(names: Collection[str]) -> dict[str, str]:
    """The part that each name stands for, given the others. Names that are no part are absent.

    `Train_set` is a part anywhere. `nsynth-train` is one only if all the names are like it, for
    "Night Train" is not. `eval` is the test part, unless there is a `test` too.
    """
    loose = _words(names, _AMONG_WORDS)
    is_loose = len(loose) == len(names) and len({SPLIT_NAMES[word] for word in loose.values()}) > 1
    words = loose if is_loose else _words(names, _PLAIN)
    has_test = any(word.startswith("test") for word in words.values())
    return {
        name: "validation" if has_test and word.startswith("eval") else SPLIT_NAMES[word]
        for name, word in words.items()
    }


def _words(names: Collection[str], pattern: re.Pattern[str]) -> dict[str, str]:
    return {name: match[1] for name in names if (match := pattern.fullmatch(name.lower()))}
