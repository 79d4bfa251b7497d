//! From an Avro schema's JSON to its plan. Only what decides how bytes are read is checked.

use std::collections::HashMap;

use serde_json::Value;

use super::{AvroPlan, AvroType, BinaryMeaning, branches};
use crate::event::schema::cells::TimeUnit;
use crate::event::schema::cursor::ByteSpan;
use crate::event::schema::names::{MAX_NAME_BYTES, SchemaNames};

impl AvroPlan {
    pub fn compile(text: &str, references: &[String], names: &mut SchemaNames) -> Result<Self, String> {
        let plan = Self { root: AvroType::Null, records: Vec::new(), enums: Vec::new() };
        let mut compiler = AvroCompiler { plan, names, defined: HashMap::new(), type_names: HashMap::new() };
        for reference in references {
            compiler.document(reference)?;
        }
        let root = compiler.document(text)?;
        Ok(Self { root, ..compiler.plan })
    }
}

struct AvroCompiler<'a> {
    plan: AvroPlan,
    names: &'a mut SchemaNames,
    /// Named types by their full names.
    defined: HashMap<String, AvroType>,
    /// Where `names` holds each type's name, so that many unions need only one copy.
    type_names: HashMap<String, ByteSpan>,
}

impl AvroCompiler<'_> {
    fn document(&mut self, text: &str) -> Result<AvroType, String> {
        // The parser's limit on nesting also bounds the recursion here.
        let schema = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        Ok(match self.any(&schema, "")? {
            // A topic may hold several such types, as a union may.
            root @ (AvroType::Enum(_) | AvroType::Binary(Some(_), BinaryMeaning::Bytes)) => {
                let name = self.type_name(&schema, "");
                AvroType::Named(branches::short(name, self.names), root.into())
            }
            root => root,
        })
    }

    fn any(&mut self, schema: &Value, namespace: &str) -> Result<AvroType, String> {
        match schema {
            Value::String(name) => self.by_name(name, schema, namespace),
            Value::Array(branches) => self.union(branches, namespace),
            Value::Object(_) => match schema["type"].as_str() {
                Some("array") => Ok(AvroType::Array(self.any(&schema["items"], namespace)?.into())),
                Some("map") => Ok(AvroType::Map(self.any(&schema["values"], namespace)?.into())),
                Some(kind @ ("record" | "error" | "enum" | "fixed")) => {
                    self.definition(kind, schema, namespace)
                }
                Some(name) => self.by_name(name, schema, namespace),
                None => self.any(&schema["type"], namespace),
            },
            _ => Err("a type is missing".into()),
        }
    }

    /// `schema` may hold a logical type.
    fn by_name(&self, name: &str, schema: &Value, namespace: &str) -> Result<AvroType, String> {
        Ok(match name {
            "null" => AvroType::Null,
            "boolean" => AvroType::Boolean,
            "int" => AvroType::Long,
            "long" => time_unit(schema).map_or(AvroType::Long, AvroType::Timestamp),
            "float" => AvroType::Float,
            "double" => AvroType::Double,
            "string" => AvroType::String,
            "bytes" => AvroType::Binary(None, binary_meaning(schema)),
            _ => {
                let defined =
                    self.defined.get(&full_name(name, namespace)).or_else(|| self.defined.get(name));
                defined.ok_or_else(|| format!("the type {name} is not defined"))?.clone()
            }
        })
    }

    fn union(&mut self, schemas: &[Value], namespace: &str) -> Result<AvroType, String> {
        let named = |schema| Ok((self.any(schema, namespace)?, self.type_name(schema, namespace)));
        let named = schemas.iter().map(named).collect::<Result<_, String>>()?;
        Ok(branches::union(named, self.names))
    }

    /// The full name of a type that is compiled. For an unnamed one, its logical type or else its type.
    fn type_name(&mut self, schema: &Value, namespace: &str) -> ByteSpan {
        let name = match schema.as_str().or(schema["type"].as_str()) {
            Some("record" | "error" | "enum" | "fixed") if schema.is_object() => full_name(
                schema["name"].as_str().unwrap_or_default(),
                schema["namespace"].as_str().unwrap_or(namespace),
            ),
            Some(name) if self.defined.contains_key(&full_name(name, namespace)) => {
                full_name(name, namespace)
            }
            Some(name) => schema["logicalType"].as_str().unwrap_or(name).into(),
            None if schema.is_object() => return self.type_name(&schema["type"], namespace),
            None => "union".into(),
        };
        *self.type_names.entry(name).or_insert_with_key(|name| self.names.add(name))
    }

    fn definition(&mut self, kind: &str, schema: &Value, enclosing: &str) -> Result<AvroType, String> {
        let name = schema["name"].as_str().ok_or_else(|| format!("a {kind} has no name"))?;
        let name = full_name(name, schema["namespace"].as_str().unwrap_or(enclosing));
        if name.len() > MAX_NAME_BYTES {
            return Err(format!("a type's name is longer than {MAX_NAME_BYTES} bytes"));
        }
        let lacks = |what: &str| format!("the {kind} {name} has no valid {what}");
        let defined = match kind {
            "fixed" => {
                let size = schema["size"].as_u64().ok_or_else(|| lacks("size"))?;
                AvroType::Binary(Some(size), binary_meaning(schema))
            }
            "enum" => {
                let symbols = schema["symbols"].as_array().and_then(|symbols| {
                    symbols.iter().map(|symbol| Some(self.names.add(symbol.as_str()?))).collect()
                });
                self.plan.enums.push(symbols.ok_or_else(|| lacks("symbols"))?);
                AvroType::Enum(self.plan.enums.len() - 1)
            }
            _ => return self.record(&name, schema["fields"].as_array().ok_or_else(|| lacks("fields"))?),
        };
        self.defined.insert(name, defined.clone());
        Ok(defined)
    }

    fn record(&mut self, name: &str, fields: &[Value]) -> Result<AvroType, String> {
        let (namespace, short_name) = name.rsplit_once('.').unwrap_or(("", name));
        let shape = self.names.add_shape(short_name);
        self.plan.records.push(Vec::new());
        self.defined.insert(name.into(), AvroType::Record(shape));
        let (mut types, mut shapes) = (Vec::new(), Vec::new());
        for field in fields {
            let field_name =
                field["name"].as_str().ok_or_else(|| format!("a field of {name} has no name"))?;
            shapes.push(self.names.add_field(field_name));
            types.push(self.any(&field["type"], namespace)?);
        }
        self.plan.records[shape as usize] =
            types.into_iter().zip(self.names.set_fields(shape, &shapes)).collect();
        Ok(AvroType::Record(shape))
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.trim_start_matches('.').into()
    } else {
        format!("{namespace}.{name}")
    }
}

fn time_unit(schema: &Value) -> Option<TimeUnit> {
    let logical_type = schema["logicalType"].as_str()?;
    let digits = match logical_type.trim_start_matches("local-") {
        "timestamp-millis" => 6,
        "timestamp-micros" => 3,
        "timestamp-nanos" => 0,
        _ => return None,
    };
    Some(TimeUnit { digits, is_local: logical_type.starts_with("local-") })
}

/// As the specification asks, a logical type that is unknown or invalid is ignored.
fn binary_meaning(schema: &Value) -> BinaryMeaning {
    let scale = schema.get("scale").map_or(Some(0), |scale| u16::try_from(scale.as_u64()?).ok());
    match (schema["logicalType"].as_str(), scale) {
        (Some("decimal"), Some(scale)) => BinaryMeaning::Decimal { scale },
        (Some("uuid"), _) => BinaryMeaning::Uuid,
        _ => BinaryMeaning::Bytes,
    }
}
