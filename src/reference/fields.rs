//! The fields of a JSON Schema, as a table in plain words.

use serde_json::Value;

use super::table;

/// A longer list of choices has a page of its own, as the verbs do.
const MOST_CHOICES: usize = 10;

/// None for a schema that names no fields. `heading` is that of the first column.
pub fn field_table(heading: &str, schema: &Value) -> Option<String> {
    let rows = rows("", schema);
    (!rows.is_empty()).then(|| table([heading, "Type", "Meaning"], rows))
}

/// The same for a result, of which nothing is required of the reader.
pub fn output_table(schema: &Value) -> Option<String> {
    let mut schema = schema.clone();
    schema.as_object_mut()?.shift_remove("required");
    field_table("Output", &schema)
}

fn rows(prefix: &str, schema: &Value) -> Vec<[String; 3]> {
    let mut all = Vec::new();
    for form in forms(schema) {
        for (name, field) in form["properties"].as_object().into_iter().flatten() {
            let is_required = form["required"].as_array().is_some_and(|names| names.iter().any(|one| one == name));
            let kind = format!("{}{}", kind(field), if is_required { ", required" } else { "" });
            let meaning = forms(field).into_iter().find_map(|form| form["description"].as_str());
            all.push([format!("`{prefix}{name}`"), kind, meaning.unwrap_or_default().to_owned()]);
            all.extend(rows(&format!("{prefix}{name}."), field));
        }
        for (keyword, mark) in [("items", "[]"), ("additionalProperties", ".<name>")] {
            let prefix = format!("{}{mark}.", prefix.trim_end_matches('.'));
            all.extend(form.get(keyword).into_iter().flat_map(|inner| rows(&prefix, inner)));
        }
    }
    all
}

/// The schema, and the alternatives that it offers.
fn forms(schema: &Value) -> Vec<&Value> {
    let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|keyword| schema[keyword].as_array()).flatten();
    [schema].into_iter().chain(alternatives.flat_map(forms)).collect()
}

fn kind(schema: &Value) -> String {
    let mut words: Vec<String> = Vec::new();
    for word in forms(schema).into_iter().flat_map(own_words) {
        if !words.contains(&word) {
            words.push(word);
        }
    }
    if words.is_empty() { "any".into() } else { words.join(" or ") }
}

fn own_words(form: &Value) -> Vec<String> {
    let choices = form["enum"].as_array().map(Vec::as_slice).or(form.get("const").map(std::slice::from_ref));
    if let Some(choices) = choices.filter(|choices| choices.len() <= MOST_CHOICES) {
        return choices.iter().filter_map(Value::as_str).map(|choice| format!("`{choice}`")).collect();
    }
    let word = |kind: &Value| match kind.as_str()? {
        "string" if form["format"] == "period" => Some("length of time"),
        "string" => Some("text"),
        "integer" => Some("whole number"),
        "number" => Some("number"),
        "boolean" => Some("boolean"),
        "array" => Some("list"),
        "object" => Some("map"),
        _ => None,
    };
    let kinds = form["type"].as_array().map_or(std::slice::from_ref(&form["type"]), Vec::as_slice);
    kinds.iter().filter_map(word).map(String::from).collect()
}
