"""Reads the YAML that users type, within limits of size and depth."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from stream_psi.errors import InputError

MAX_BYTES = 4_000_000
MAX_NODES = 500_000
MAX_DEPTH = 32


class _TextLoader(yaml.SafeLoader):
    """Leaves every scalar but null as text for the model to read, so that `NO` and `01234` survive."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 - PyYAML's own class attribute

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is given twice", key.start_mark)
                seen.add(key.value)
        return node


_TextLoader.add_implicit_resolver(
    "tag:yaml.org,2002:null", re.compile("^(?:~|null|Null|NULL|)$"), [*"~nN", ""]
)
_TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("^<<$"), ["<"])


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise OSError(0, f"it is over {MAX_BYTES:,} bytes, the limit for a config or spec")
        document = yaml.load(path.read_text(encoding="utf-8-sig"), _TextLoader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        # PyYAML quotes the rest of an unquoted value that starts with one of these, and it may be a password.
        problem = re.sub(r"(alias|tag|handle) .*", r"\1; put the value in quotes", error.problem or "")
        hint = " Indent with spaces, not tabs." if "\\t" in problem else ""
        raise InputError(f"{path}, line {line}: not valid YAML: {problem}.{hint}") from None
    except (ValueError, LookupError, AttributeError):
        raise InputError(f"{path} has a value that does not fit its !! tag. Remove the tag.") from None
    except yaml.YAMLError:
        raise InputError(f"{path} holds control characters. Save it as plain UTF-8 text.") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold `key: value` lines, but is empty or holds something else.")
    _check_size(path, document)
    return document


def _check_size(path: Path, document: object) -> None:
    # Aliases let a small file stand for a vast or endless one.
    level, nodes = [document], 0
    for _ in range(MAX_DEPTH):
        groups = [n.values() if isinstance(n, dict) else n for n in level if isinstance(n, dict | list)]
        nodes += sum(map(len, groups))
        if nodes > MAX_NODES:
            raise InputError(f"{path} holds more than {MAX_NODES:,} values.")
        level = [node for group in groups for node in group]
    if level:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} deep.")
