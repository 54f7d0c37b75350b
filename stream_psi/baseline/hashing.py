"""Hashes of content, which identify baselines, blocks of counts and pane series."""

import hashlib
import json

import msgspec


def digest(content: object) -> str:
    """Returns the SHA-256 of the content as compact JSON with sorted keys, in which 5 and 5.0 are the same."""
    plain = whole_numbers(msgspec.to_builtins(content))
    return hashlib.sha256(json.dumps(plain, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def whole_numbers(node: object) -> object:
    """Returns plain JSON content with 5.0 turned to 5."""
    if isinstance(node, dict):
        return {key: whole_numbers(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        # A density grid is thousands of integers, which need no visit each.
        return list(node) if set(map(type, node)) <= {int} else [whole_numbers(value) for value in node]
    return int(node) if isinstance(node, float) and node.is_integer() and abs(node) < 2**53 else node
