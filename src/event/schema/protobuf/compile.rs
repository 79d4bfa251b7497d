//! From a Protobuf schema's files to its plan. Options and extensions do not change how bytes are read, so
//! their imports are not needed, and an extension counts as an unknown field.

use std::collections::HashMap;

use prost_types::field_descriptor_proto::{Label, Type};
use prost_types::{DescriptorProto, EnumDescriptorProto, FieldDescriptorProto};

use super::files::ProtoFile;
use super::wrappers::WrapperKind;
use super::{FieldPlan, FieldPresence, FieldType, MessagePlan, ProtobufPlan, files, scalar, wire_type};
use crate::event::schema::cells::{CellList, Datum};
use crate::event::schema::cursor::ByteCursor;
use crate::event::schema::names::{FieldShape, MAX_NAME_BYTES, SchemaNames};

/// The name under which a message's unknown fields are hashed. No real field has a space in its name.
const UNKNOWN_FIELDS: &str = "unknown fields";

impl ProtobufPlan {
    pub fn compile(text: &str, references: &[String], names: &mut SchemaNames) -> Result<Self, String> {
        let files = files::parse_all(text, references)?;
        let mut compiler =
            ProtobufCompiler { plan: Self::default(), names, defined: HashMap::new(), declared: Vec::new() };
        for file in &files {
            let descriptor = &file.descriptor;
            compiler.plan.top_level = compiler.declare(
                file,
                &package_scope(file),
                &descriptor.message_type,
                &descriptor.enum_type,
            )?;
        }
        for (shape, message) in std::mem::take(&mut compiler.declared).iter().enumerate() {
            compiler.define(shape, message)?;
        }
        Ok(compiler.plan)
    }
}

struct DeclaredMessage<'a> {
    /// With a leading dot.
    full_name: String,
    descriptor: &'a DescriptorProto,
    is_proto3: bool,
}

struct ProtobufCompiler<'a> {
    plan: ProtobufPlan,
    names: &'a mut SchemaNames,
    /// Messages and enums by their full names.
    defined: HashMap<String, FieldType>,
    declared: Vec<DeclaredMessage<'a>>,
}

impl<'a> ProtobufCompiler<'a> {
    /// Makes the types of a file or a message known, since a field may use a type that comes after it.
    /// Returns the shapes of `messages`.
    fn declare(
        &mut self,
        file: &ProtoFile,
        scope: &str,
        messages: &'a [DescriptorProto],
        enums: &[EnumDescriptorProto],
    ) -> Result<Vec<u32>, String> {
        let is_proto3 = file.descriptor.syntax() == "proto3";
        let full_name = |name: &str| match scope.len() + name.len() {
            ..=MAX_NAME_BYTES => Ok(format!("{scope}.{name}")),
            _ => Err(format!("a type's name is longer than {MAX_NAME_BYTES} bytes")),
        };
        for descriptor in enums {
            self.declare_enum(full_name(descriptor.name())?, descriptor);
        }
        let declare = |descriptor: &'a DescriptorProto| {
            let full_name = full_name(descriptor.name())?;
            let shape = self.names.add_shape(&full_name[package_scope(file).len() + 1..]);
            self.names.shapes[shape as usize].is_timestamp = full_name == ".google.protobuf.Timestamp";
            self.plan.messages.push(MessagePlan {
                is_map_entry: files::is_map_entry(descriptor),
                wrapper: WrapperKind::of(&full_name),
                ..MessagePlan::default()
            });
            self.defined.insert(full_name.clone(), FieldType::Message(shape));
            self.declared.push(DeclaredMessage { full_name: full_name.clone(), descriptor, is_proto3 });
            let nested = self.declare(file, &full_name, &descriptor.nested_type, &descriptor.enum_type)?;
            self.plan.messages[shape as usize].nested = file.indexed(&descriptor.nested_type, &nested);
            Ok(shape)
        };
        messages.iter().map(declare).collect()
    }

    fn declare_enum(&mut self, full_name: String, descriptor: &EnumDescriptorProto) {
        let mut symbols = Vec::from_iter(
            descriptor.value.iter().map(|value| (value.number(), self.names.add(value.name()))),
        );
        // Of the aliases for a number, the first is its name.
        symbols.sort_by_key(|(number, _)| *number);
        symbols.dedup_by_key(|(number, _)| *number);
        let is_null = full_name == ".google.protobuf.NullValue";
        self.defined.insert(
            full_name,
            if is_null { FieldType::Null } else { FieldType::Enum(self.plan.enums.len()) },
        );
        self.plan.enums.push(symbols);
    }

    fn define(&mut self, shape: usize, message: &DeclaredMessage) -> Result<(), String> {
        let descriptors = &message.descriptor.field;
        let mut fields =
            descriptors.iter().map(|field| self.field(field, message)).collect::<Result<Vec<_>, _>>()?;
        let mut shapes = Vec::from_iter(descriptors.iter().zip(&fields).map(|(descriptor, field)| {
            let has_default = !matches!(field.presence, FieldPresence::Explicit | FieldPresence::OneOf(_));
            let alias = descriptor.json_name.clone().unwrap_or_else(|| lower_camel_case(descriptor.name()));
            FieldShape {
                alias: (alias != descriptor.name()).then(|| self.names.add(&alias)),
                default: if has_default { field.zero } else { Datum::Unset },
                ..self.names.add_field(descriptor.name())
            }
        }));
        shapes.push(self.names.add_field(UNKNOWN_FIELDS));
        let cells = self.names.set_fields(shape as u32, &shapes);

        let plan = &mut self.plan.messages[shape];
        plan.unknown_cell = cells[fields.len()];
        plan.oneofs = vec![Vec::new(); message.descriptor.oneof_decl.len()];
        for (field, cell) in fields.iter_mut().zip(cells) {
            field.cell = cell;
            if let FieldPresence::OneOf(oneof) = field.presence {
                plan.oneofs.get_mut(oneof).ok_or("a field is in a oneof that is not declared")?.push(cell);
            }
        }
        fields.sort_by_key(|field| field.number);
        // A key is turned into text. One that held maps would double in size at each level.
        if plan.is_map_entry && !matches!(&fields[..], [key, _] if is_single_scalar(key)) {
            return Err(format!("the map entry {} needs a scalar key and a value", &message.full_name[1..]));
        }
        plan.fields = fields;
        Ok(())
    }

    fn field(
        &self,
        descriptor: &FieldDescriptorProto,
        message: &DeclaredMessage,
    ) -> Result<FieldPlan, String> {
        let of = match &descriptor.type_name {
            Some(name) => self.resolve(name, &message.full_name)?,
            None => FieldType::Scalar(descriptor.r#type()),
        };
        let presence = match (descriptor.label(), of, descriptor.oneof_index) {
            (Label::Repeated, FieldType::Message(entry), _)
                if self.plan.messages[entry as usize].is_map_entry =>
            {
                FieldPresence::Map
            }
            (Label::Repeated, ..) => FieldPresence::Repeated,
            (_, _, Some(oneof)) => FieldPresence::OneOf(oneof as usize),
            (_, FieldType::Scalar(_) | FieldType::Enum(_), _) if message.is_proto3 => FieldPresence::Implicit,
            _ => FieldPresence::Explicit,
        };
        let encoded_as = match of {
            FieldType::Scalar(of) => of,
            FieldType::Message(_) if descriptor.r#type == Some(Type::Group.into()) => Type::Group,
            FieldType::Message(_) | FieldType::Opaque => Type::Message,
            FieldType::Enum(_) | FieldType::Null => Type::Enum,
        };
        let number = descriptor.number() as u64;
        Ok(FieldPlan {
            number,
            cell: 0,
            of,
            wire_type: wire_type(encoded_as),
            presence,
            zero: self.zero(of, presence),
        })
    }

    fn zero(&self, of: FieldType, presence: FieldPresence) -> Datum {
        match (presence, of) {
            (FieldPresence::Repeated, _) => Datum::Array(CellList::EMPTY),
            (FieldPresence::Map, _) => Datum::Map(CellList::EMPTY),
            (_, FieldType::Scalar(Type::String)) => Datum::Text(Default::default()),
            (_, FieldType::Scalar(Type::Bytes)) => Datum::Bytes(Default::default()),
            (_, FieldType::Scalar(of)) if wire_type(of) == super::DELIMITED || of == Type::Group => {
                Datum::Null
            }
            (_, FieldType::Scalar(of)) => scalar(of, &mut ByteCursor::new(&[0; 8], 0)).unwrap_or(Datum::Null),
            (_, FieldType::Enum(index)) => {
                let symbol = self.plan.enums[index].iter().find(|(number, _)| *number == 0);
                symbol.map_or(Datum::Int(0), |(_, name)| Datum::Symbol(*name))
            }
            _ => Datum::Null,
        }
    }

    /// Looks in `scope` first, and then in each scope around it.
    fn resolve(&self, name: &str, scope: &str) -> Result<FieldType, String> {
        let found = match name.starts_with('.') {
            true => self.defined.get(name),
            false => std::iter::successors(Some(scope), |scope| Some(scope.rsplit_once('.')?.0))
                .find_map(|scope| self.defined.get(&format!("{scope}.{name}"))),
        };
        let is_built_in =
            ["google.", "confluent."].iter().any(|package| name.trim_start_matches('.').starts_with(package));
        found
            .copied()
            .or(is_built_in.then_some(FieldType::Opaque))
            .ok_or_else(|| format!("the type {name} is not defined"))
    }
}

/// The package with a leading dot, or nothing.
fn package_scope(file: &ProtoFile) -> String {
    let package = file.descriptor.package();
    if package.is_empty() { String::new() } else { format!(".{package}") }
}

fn is_single_scalar(field: &FieldPlan) -> bool {
    matches!(field.of, FieldType::Scalar(_)) && field.presence != FieldPresence::Repeated
}

fn lower_camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut name, word| {
        let mut letters = word.chars();
        name.extend(letters.next().map(|initial| initial.to_ascii_uppercase()));
        name + letters.as_str()
    })
}
