"""The pieces from which the schema is built. Each turns objects into plain trees, and back."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Context:
    """What one file's nodes refer to."""

    named: dict[str, dict[str, Any]] = field(default_factory=dict)  # kernels and terms, by name
    tables: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    seen: dict[Any, Any] = field(default_factory=dict)


class Codec:
    """Plain values and arrays, which are stored as they are."""

    def dump(self, value: Any, context: Context) -> Any:
        return value

    def load(self, node: Any, context: Context) -> Any:
        return node


PLAIN = Codec()


class Struct(Codec):
    """An object as a dict. `plain` lists keys that hold plain values, and `attributes` those that the code spells
    otherwise. A key that a file lacks leaves the attribute at its default."""

    def __init__(
        self,
        kind: type,
        plain: str,
        attributes: dict[str, str] | None = None,
        build: Callable[..., Any] | None = None,
        **coded: Codec,
    ) -> None:
        self.kind, self.build, codecs = kind, build or kind, dict.fromkeys(plain.split(), PLAIN) | coded
        self.fields = [(key, (attributes or {}).get(key, key), codec) for key, codec in codecs.items()]

    def dump(self, value: Any, context: Context) -> Any:
        if value is None:
            return None
        return {key: codec.dump(getattr(value, attribute), context) for key, attribute, codec in self.fields}

    def load(self, node: Any, context: Context) -> Any:
        if node is None:
            return None
        return self.build(**{name: codec.load(node[key], context) for key, name, codec in self.fields if key in node})


@dataclass
class Many(Codec):
    item: Codec
    container: Callable[[Any], Any] = tuple

    def dump(self, value: Any, context: Context) -> Any:
        return [self.item.dump(item, context) for item in value]

    def load(self, node: Any, context: Context) -> Any:
        return self.container([self.item.load(item, context) for item in node])


@dataclass
class Keyed(Codec):
    item: Codec

    def dump(self, value: Any, context: Context) -> Any:
        return {key: self.item.dump(item, context) for key, item in value.items()}

    def load(self, node: Any, context: Context) -> Any:
        return {key: self.item.load(item, context) for key, item in node.items()}


@dataclass
class Named(Codec):
    """An object that the context knows by its name."""

    registry: str

    def dump(self, value: Any, context: Context) -> Any:
        return value.name

    def load(self, node: Any, context: Context) -> Any:
        return context.named[self.registry][node]


@dataclass
class OneOf(Codec):
    """One of several structs, told apart by the key "type". An object of another class goes to `otherwise`."""

    choices: dict[str, Struct]
    otherwise: Codec = PLAIN

    def dump(self, value: Any, context: Context) -> Any:
        for tag, struct in self.choices.items():
            if type(value) is struct.kind:
                return {"type": tag, **struct.dump(value, context)}
        return self.otherwise.dump(value, context)

    def load(self, node: Any, context: Context) -> Any:
        return (self.choices[node["type"]] if isinstance(node, dict) else self.otherwise).load(node, context)


@dataclass
class Shared(Codec):
    """An object that many nodes hold. It is stored once, as a row of a table, and they hold the row's number."""

    table: str
    item: Codec

    def dump(self, value: Any, context: Context) -> Any:
        if id(value) not in context.seen:
            context.seen[id(value)] = len(context.tables[self.table])
            context.tables[self.table].append(self.item.dump(value, context))
        return context.seen[id(value)]

    def load(self, node: Any, context: Context) -> Any:
        if (self.table, node) not in context.seen:
            context.seen[self.table, node] = self.item.load(context.tables[self.table][node], context)
        return context.seen[self.table, node]
