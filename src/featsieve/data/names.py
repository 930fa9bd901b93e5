"""Finding the columns that users name, and naming columns back to them."""

import difflib
import inspect
from annotationlib import Format
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from shlex import quote
from typing import Any

FeatureGroups = Mapping[str, Iterable[Any]] | Iterable[Iterable[Any]]


def listed(names: Iterable[Any], most: int = 5) -> str:
    """`a`, `b` and `c`, cut short after `most`."""
    quoted = [f"`{name if len(name) <= 80 else name[:77] + '...'}`" for name in map(str, names)]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most:,} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fold_name(name: str) -> str:
    return " ".join(name.split()).casefold()


def bad_cell(name: str, fault: str) -> ValueError:
    return ValueError(
        f"Column `{name}` {fault}. Correct it, name it as a missing value with --missing, or read "
        f"the column as text with --type {quote(name)}=category (in Python, missing= and types=)."
    )


def require_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(map(str, choices))}.")


def require_distinct(names: Sequence[str]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(
            f"There are duplicate column names: {listed(repeated)}. Give each column its own name."
        )


def given_names(feature_names: Sequence[Any], count: int) -> tuple[str, ...]:
    if len(feature_names) != count:
        raise ValueError(f"feature_names has {len(feature_names)} names for {count} features.")
    names = tuple(map(str, feature_names))
    require_distinct(names)
    return names


def find_column(wanted: Any, names: Sequence[str], role: str) -> int:
    """Position of a column given by name (forgiving case and stray spaces) or by position."""
    if str(wanted) in names:
        return names.index(str(wanted))
    if isinstance(wanted, Integral) and -len(names) <= int(wanted) < len(names):
        return int(wanted) % len(names)
    folded = [fold_name(name) for name in names]
    if folded.count(key := fold_name(str(wanted))) == 1:
        return folded.index(key)
    nearest = nearest_name(key, names)
    hint = f"Did you mean `{nearest}`?" if nearest else f"The choices are {listed(names, 12)}."
    if "," in key and all(part.strip() in folded for part in key.split(",")):
        hint = "Give each column on its own; on the command line, repeat the option."
    raise ValueError(f"Cannot find `{wanted}`, which was given as {role}. {hint}")


def nearest_name(wanted: str, names: Iterable[str]) -> str | None:
    spelled = {fold_name(name): name for name in names}
    nearest = difflib.get_close_matches(fold_name(wanted), spelled, n=1, cutoff=0.5)
    return spelled[nearest[0]] if nearest else None


def find_columns(wanted: Any, names: Sequence[str], role: str) -> list[int]:
    several = [wanted] if isinstance(wanted, str | Integral) else () if wanted is None else wanted
    return list(dict.fromkeys(find_column(one, names, role) for one in several))


def group_columns(groups: FeatureGroups | None, names: Sequence[str]) -> dict[str, list[int]]:
    """Every feature's columns, in input order. A column in no group is a feature of its own."""
    given = {} if groups is None else groups
    labelled = given.items() if isinstance(given, Mapping) else ((None, group) for group in given)
    feature_of: dict[int, str] = {}
    for label, group in labelled:
        members = find_columns(group, names, "part of feature_groups")
        name = " + ".join(names[member] for member in members) if label is None else str(label)
        for member in members:
            if feature_of.setdefault(member, name) != name:
                raise ValueError(
                    f"Column `{names[member]}` is in two feature groups. Put it in only one."
                )
    ungrouped = {name for column, name in enumerate(names) if column not in feature_of}
    if clashes := ungrouped & set(feature_of.values()):
        raise ValueError(
            f"Feature group {listed(clashes)} has the name of a column outside it. Rename it."
        )
    features: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        features.setdefault(feature_of.get(column, name), []).append(column)
    return features


def in_order(*lists: Iterable[str]) -> list[str]:
    """The names of one list after another, each only where it first appears."""
    return list(dict.fromkeys(name for names in lists for name in names))


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Without evaluating annotations, which may name what is imported only for type checkers."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
