"""Writes fixtures.json: records from Confluent's Python serializers, and the registry's answers for them.

    pip install 'confluent-kafka[avro,protobuf,json]' grpcio-tools && python make_fixtures.py

The file was made with confluent-kafka 2.16.2, fastavro 1.16.0 and protobuf 7.37.1. The rows are made up.
"""

import base64
import datetime
import decimal
import importlib
import json
import pathlib
import sys
import tempfile
import uuid
from collections.abc import Iterable
from typing import Any

import grpc_tools
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext, Serializer
from google.protobuf.message import Message
from grpc_tools import protoc

Json = dict[str, Any]
Headers = list[tuple[str, bytes]]

AT = datetime.datetime(2026, 3, 14, 9, 20, 1, tzinfo=datetime.UTC)
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}
registry = SchemaRegistryClient.new_client({"url": "mock://"})
routes: Json = {}
records: Json = {}
# The Protobuf serializer registers descriptors in base64, and a real registry answers with their text.
proto_texts: dict[str, str] = {}


def publish(route: str, schema: Schema) -> None:
    answer: Json = {"schema": proto_texts.get(schema.schema_str, schema.schema_str)}
    if schema.schema_type != "AVRO":
        answer["schemaType"] = schema.schema_type
    for reference in schema.references or []:
        subject = reference.subject.replace("/", "%2F")
        answer.setdefault("references", []).append(reference.to_dict())
        referenced = registry.get_version(reference.subject, reference.version).schema
        publish(f"/subjects/{subject}/versions/{reference.version}", referenced)
    routes[route] = answer


def serialize(
    name: str, serializer: Serializer, value: object, part: MessageField, headers: Headers
) -> bytes:
    payload: bytes = serializer(value, SerializationContext(name, part, headers))
    frame = headers[-1][1] if headers and part.value in headers[-1][0] else payload
    if frame[0] == 0:
        number = int.from_bytes(frame[1:5], "big")
        publish(f"/schemas/ids/{number}", registry.get_schema(number))
    else:
        guid = str(uuid.UUID(bytes=frame[1:17]))
        publish(f"/schemas/guids/{guid}", registry.get_schema_by_guid(guid))
    return payload


def text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def add(
    name: str, serializer: Serializer, value: object, key: tuple[Serializer, object] | None = None
) -> None:
    headers: Headers = []
    record: Json = {"key": text(serialize(name, *key, MessageField.KEY, headers))} if key else {}
    record["value"] = text(serialize(name, serializer, value, MessageField.VALUE, headers))
    records[name] = record | (
        {"headers": [[header, text(data)] for header, data in headers]} if headers else {}
    )


def record(name: str, **fields: object) -> Json:
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def logical(base: str, name: str, **more: int) -> Json:
    return {"type": base, "logicalType": name, **more}


def avro(
    schema: Json, conf: Json | None = None, references: Iterable[SchemaReference] = ()
) -> AvroSerializer:
    return AvroSerializer(registry, Schema(json.dumps(schema), "AVRO", list(references)), conf=conf)


line = record("shop.Line", sku="string", qty="int")
order_fields: Json = {
    "id": "string",
    "at": logical("long", "timestamp-millis"),
    "version": "int",
    "status": {"type": "enum", "name": "Status", "symbols": ["NEW", "PAID"]},
    "total": logical("bytes", "decimal", precision=40, scale=2),
    "weight": "float",
    "tags": {"type": "map", "values": "string"},
    "lines": {"type": "array", "items": line},
    "note": ["null", "string"],
}
order: Json = {
    "id": "o-7",
    "at": AT,
    "version": 1,
    "status": "NEW",
    "total": decimal.Decimal("12.50"),
    "weight": 1.5,
    "tags": {"a": "1", "b": "2"},
    "lines": [{"sku": "x", "qty": 1}, {"sku": "y", "qty": 2}],
    "note": None,
}
v1 = avro(record("shop.Order", **order_fields))
wider = {
    "version": "long",
    "weight": "double",
    "total": logical("bytes", "decimal", precision=40, scale=4),
    "status": {"type": "enum", "name": "Status", "symbols": ["LOST", "PAID", "NEW"]},
    "coupon": ["null", "string"],
}
v2 = avro(record("store.Order", **dict(reversed((order_fields | wider).items()))))
registry.register_schema("line", Schema(json.dumps(line), "AVRO"))
by_reference = avro(
    record("shop.Order", **order_fields | {"lines": {"type": "array", "items": "Line"}}),
    references=[SchemaReference("shop.Line", "line", 1)],
)
key_v1, key_v2 = record("Key", site="string", bin="int"), record("Key", bin="long", site="string")
key = {"site": "n", "bin": 5}
later = {"at": AT + datetime.timedelta(seconds=1), "version": 2}
add("avro", v1, order, (avro(key_v1), key))
add("avro-evolved", v2, order | {"tags": {"b": "2", "a": "1"}, "coupon": None}, (avro(key_v2), key))
add(
    "avro-header",
    avro(record("shop.Order", **order_fields), IN_HEADER),
    order,
    (avro(key_v1, IN_HEADER), key),
)
add("avro-reference", by_reference, order, (avro({"type": "string"}), "o-7"))
add("avro-retry", v1, order | later)
add("avro-paid", v1, order | later | {"status": "PAID"})
add("avro-coupon", v2, order | {"coupon": ""})
add("avro-lines-swapped", v1, order | {"lines": order["lines"][::-1]})
add("avro-total", v1, order | {"total": decimal.Decimal("1.25")})
add("avro-tag", v1, order | {"tags": {"a": "2", "b": "1"}})

shipped, returned = record("Shipped", id="string"), record("Returned", id="string")
either = avro(record("Change", event=[shipped, returned]))
for name, schema in [("Shipped", shipped), ("Returned", returned)]:
    add(f"avro-{name.lower()}", avro(schema), {"id": "o-7"})
    add(f"avro-union-{name.lower()}", either, {"event": (name, {"id": "o-7"})})

kinds = record(
    "Kinds",
    yes="boolean",
    low="long",
    ratio="float",
    nan="double",
    raw="bytes",
    four={"type": "fixed", "name": "Four", "size": 4},
    huge=logical("bytes", "decimal", precision=50, scale=3),
    micros=logical("long", "timestamp-micros"),
    local=logical("long", "local-timestamp-millis"),
    payload="string",
    next=["null", record("Next", n="int", next=["null", "Next"])],
)
kinds_value = {
    "yes": True,
    "low": -(2**63),
    "ratio": 0.1,
    "nan": float("nan"),
    "raw": b"\xff\0",
    "four": b"abcd",
    "huge": decimal.Decimal("-1234567890123456789012345678901234567890.125"),
    "micros": AT,
    "local": datetime.datetime(2026, 3, 14, 10, 20, 1),
    "payload": '{"n":7,"sent":1}',
    "next": {"n": 1, "next": {"n": 2, "next": None}},
}
add("avro-kinds", avro(kinds), kinds_value)
add("avro-kinds-resent", avro(kinds), kinds_value | {"payload": '{"sent":2, "n":7}'})
add("avro-bytes", avro({"type": "bytes"}), b'{"n":7}')

# Shaped like Debezium's changes to one PostgreSQL row. The last follows an added column, and is a resend.
source = record("Source", connector="string", ts_ms="long", snapshot=["null", "string"], lsn=["null", "long"])
for name, op, lsn, before, after, more in [
    ("create", "c", 10, None, {"bin": 5, "qty": 1}, {}),
    ("update", "u", 20, None, {"bin": 5, "qty": 2}, {}),
    ("delete", "d", 30, {"bin": 5, "qty": 2}, None, {}),
    ("update-evolved", "u", 20, None, {"bin": 5, "qty": 2, "note": None}, {"note": ["null", "string"]}),
]:
    row = record("Value", bin="int", qty="int", **more)
    envelope = record("Envelope", before=["null", row], after=["null", "Value"], source=source, op="string")
    position = {"connector": "postgresql", "ts_ms": 1773480001000 + lsn, "snapshot": "false", "lsn": lsn}
    change = {"before": before, "after": after, "source": position, "op": op}
    add(f"debezium-{name}", avro(envelope), change, (avro(record("Key", bin="int")), {"bin": 5}))

PROTOS = {
    "line": 'syntax = "proto3"; package shop; message Line { string sku = 1; int32 qty = 2; }',
    "v1": """syntax = "proto3"; package shop.v1;
import "google/protobuf/timestamp.proto"; import "line.proto";
message Order {
  enum Status { NEW = 0; PAID = 1; }
  string id = 1; google.protobuf.Timestamp at = 2; int32 version = 3; Status status = 4; float weight = 5;
  map<string, string> tags = 6; repeated Line lines = 7; repeated sint64 bin_numbers = 8; optional string note = 9;
}""",
    "v2": """syntax = "proto3"; package shop.v2;
import "google/protobuf/timestamp.proto"; import "line.proto";
message Other { string id = 2; }
message Outer {
  message First {}
  message Second { string id = 1; }
}
message Order {
  enum Status { NEW = 0; PAID = 1; LOST = 2; }
  int64 coupon = 300; optional string note = 9; repeated sint64 bin_numbers = 8 [packed = false];
  repeated .shop.Line lines = 7; map<string, string> tags = 6; double weight = 5; Status status = 4;
  int64 version = 3; google.protobuf.Timestamp at = 2; string id = 10;
}""",
    "kinds": """syntax = "proto3"; package kinds;
import "google/protobuf/struct.proto"; import "google/protobuf/wrappers.proto";
message Kinds {
  uint64 high = 1; int32 negative = 2; sfixed32 small = 3; fixed64 wide = 4; bool yes = 5; bytes raw = 6;
  map<int32, Kinds> children = 7; google.protobuf.Int64Value count = 8; google.protobuf.Struct extra = 9;
  oneof payment { string card = 10; int32 account = 11; }
}""",
    "old": """syntax = "proto2"; package old;
message Old { required string id = 1; optional int32 qty = 2; repeated group Part = 3 { optional int32 n = 4; } }""",
}
with tempfile.TemporaryDirectory() as folder:
    for name, proto in PROTOS.items():
        pathlib.Path(folder, f"{name}.proto").write_text(proto)
    include = pathlib.Path(grpc_tools.__file__).parent / "_proto"
    assert 0 == protoc.main(
        ["", f"-I{folder}", f"-I{include}", f"--python_out={folder}", *(f"{n}.proto" for n in PROTOS)]
    )
    sys.path.append(folder)
    modules = {name: importlib.import_module(f"{name}_pb2") for name in PROTOS}
for name in ["line", "v1", "v2", "kinds"]:
    proto_texts[text(modules[name].DESCRIPTOR.serialized_pb)] = PROTOS[name]


def protobuf(name: str, message: Message, conf: Json | None = None) -> None:
    add(name, ProtobufSerializer(type(message), registry, conf), message)


Order, Evolved = modules["v1"].Order, modules["v2"].Order
order = {
    "id": "o-7",
    "at": AT,
    "version": 1,
    "weight": 1.5,
    "tags": {"a": "1", "b": ""},
    "lines": order["lines"],
    "bin_numbers": [-1, 300],
}
protobuf("protobuf", Order(**order))
protobuf("protobuf-evolved", Evolved(**order))
protobuf("protobuf-header", Evolved(**order), IN_HEADER)
protobuf("protobuf-nested", modules["v2"].Outer.Second(id="o-7"))
protobuf("protobuf-empty", Order(), IN_HEADER)
protobuf("protobuf-retry", Order(**order | later))
protobuf("protobuf-paid", Order(**order | later, status="PAID"))
protobuf("protobuf-note", Order(**order, note=""))
protobuf("protobuf-coupon", Evolved(**order, coupon=5))
for coupon in [5, 6]:
    protobuf(
        f"protobuf-unknown-{coupon}",
        Order.FromString(Order(**order).SerializeToString() + Evolved(coupon=coupon).SerializeToString()),
    )
protobuf(
    "protobuf-kinds",
    modules["kinds"].Kinds(
        high=2**64 - 1,
        negative=-5,
        small=-6,
        wide=7,
        yes=True,
        raw=b"\xff\0",
        children={-3: {"card": "c"}},
        count={"value": 0},
        extra={"color": ["red", None, 2]},
        account=0,
    ),
)
protobuf("protobuf-descriptor", modules["old"].Old(id="o-7", qty=0, part=[{"n": 1}, {"n": 2}]))

for name, title, value, conf in [
    ("json", "Order", {"id": "o-7", "n": 1}, None),
    ("json-evolved", "Order2", {"n": 1.0, "id": "o-7"}, None),
    ("json-header", "Order", {"n": 1, "id": "o-7"}, IN_HEADER),
    ("json-changed", "Order", {"id": "o-7", "n": 2}, None),
]:
    add(name, JSONSerializer(json.dumps({"title": title, "type": "object"}), registry, conf=conf), value)


def one_entry_a_line(table: Json) -> str:
    return ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in table.items())


pathlib.Path(__file__).with_name("fixtures.json").write_text(
    f'{{\n"routes": {{\n{one_entry_a_line(routes)}\n}},\n"records": {{\n{one_entry_a_line(records)}\n}}\n}}\n'
)
