"""Turns a Protobuf schema, from a file or from the registry, into descriptors."""

import base64
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from stream_psi.decoding.message_format import is_named
from stream_psi.decoding.registry import Schema
from stream_psi.errors import InputError, ServiceError, suggestion

_ROOT = "stream_psi_root.proto"
_STANDARD = "google/protobuf/"
# Confluent's registry has these built in, and never lists them among a schema's references.
_BUILT_IN_PACKAGES = (".confluent.", ".google.type.")


def from_file(path: Path, type_name: str | None) -> Descriptor:
    """A message type from a `.proto` file, whose imports start at its folder, or from a descriptor set."""
    try:
        content = path.read_bytes()
        files = _compile(path) if path.suffix == ".proto" else FileDescriptorSet.FromString(content).file
        if not files:
            raise ValueError("it is empty")
        linked = _link(files)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, TypeError, DecodeError, ServiceError) as error:
        raise InputError(f"{path} is not a usable .proto file or descriptor set: {error}") from None
    known = {kind.full_name: kind for file in linked for kind in _kinds(file.message_types_by_name.values())}
    if type_name:
        chosen = [kind for name, kind in known.items() if is_named(name, type_name)]
    else:
        chosen = list(linked[-1].message_types_by_name.values())
    if len(chosen) != 1:
        names = [name for name in known if not name.startswith("google.protobuf.")]
        hint = suggestion(type_name or "", names) or f" It has {', '.join(names[:10]) or 'none'}."
        raise InputError(f"Set `message_type` to one message of {path}.{hint}")
    return chosen[0]


def from_registry(schema: Schema) -> tuple[FileDescriptorProto, FileDescriptor]:
    """The schema's own file, as written and as linked. Raises ValueError or TypeError if it is unusable."""
    texts = schema.references | {_ROOT: schema.text}
    # A registry that knows `format=serialized` gives Base64, which has no brace. An older one gives source.
    if "{" in schema.text:
        files = _compile_texts(texts)
    else:
        files = [FileDescriptorProto.FromString(base64.b64decode(text)) for text in texts.values()]
        for file, name in zip(files, texts, strict=True):
            file.name = name
    return files[-1], _link(files)[-1]


def _kinds(kinds: Iterable[Descriptor]) -> Iterator[Descriptor]:
    for kind in kinds:
        yield kind
        yield from _kinds(kind.nested_types)


def _compile_texts(texts: dict[str, str]) -> list[FileDescriptorProto]:
    try:
        with TemporaryDirectory() as folder:
            for name, text in texts.items():
                path = Path(folder, name)
                if ".." in path.parts or not path.is_relative_to(folder):
                    raise ValueError(f"it imports {name!r}, which is not a relative path")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8")
            return _compile(Path(folder, _ROOT))
    except OSError as error:
        raise ServiceError(f"Compiling a schema needs a temporary folder: {error.strerror}.") from None


def _compile(path: Path) -> list[FileDescriptorProto]:
    """The file and all that it imports, each after its own imports."""
    with TemporaryDirectory() as folder:
        compiled = Path(folder, "set")
        options = ["--proto_path=.", "--include_imports", f"--descriptor_set_out={compiled}"]
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *options, f"./{path.name}"]
        result = subprocess.run(command, cwd=path.parent, capture_output=True, check=False)
        if result.returncode < 0:
            raise ServiceError("The Protobuf compiler was stopped by a signal.")
        if result.returncode:
            raise ValueError(" ".join(result.stderr.decode(errors="replace").splitlines()[:3]))
        return list(FileDescriptorSet.FromString(compiled.read_bytes()).file)


def _link(files: Iterable[FileDescriptorProto]) -> list[FileDescriptor]:
    """Each schema has a pool of its own, since its versions give one name to different types."""
    pool, linked = DescriptorPool(), dict[str, FileDescriptor]()

    def add(file: FileDescriptorProto) -> None:
        for name in file.dependency:
            if name not in linked and name.startswith(_STANDARD):
                module = import_module(f"google.protobuf.{Path(name).stem}_pb2")
                add(FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb))
        if absent := [name for name in file.dependency if name not in linked]:
            _make_built_in_types_opaque(file.message_type)
            for name in absent:
                add(FileDescriptorProto(name=name))
        if file.name not in linked:
            linked[file.name] = pool.AddSerializedFile(file.SerializeToString())

    for file in files:
        add(file)
    return list(linked.values())


def _make_built_in_types_opaque(messages: Iterable[DescriptorProto]) -> None:
    """Makes each field whose type the registry has built in read as bytes, or as a number if it is an enum."""
    for message in messages:
        _make_built_in_types_opaque(message.nested_type)
        for field in message.field:
            if f".{field.type_name.removeprefix('.')}".startswith(_BUILT_IN_PACKAGES):
                is_enum = field.type == FieldDescriptorProto.TYPE_ENUM
                field.type = FieldDescriptorProto.TYPE_INT32 if is_enum else FieldDescriptorProto.TYPE_BYTES
                field.ClearField("type_name")
