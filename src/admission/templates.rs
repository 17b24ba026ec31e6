//! Making instances of templates.

use meshwright_core::caller::Caller;
use meshwright_provider::Services;
use meshwright_spec as spec;
use meshwright_spec::{Document, DocumentKind, Expect, Invalid, TemplateSpec, ValidationError, Values};
use serde_json::{Value, json};
use sqlx::PgExecutor;

use super::{Decision, Options, Precondition, Result, Set, apply, definitions};

const TEMPLATE_LABEL: &str = "meshwright.io/template";
const INSTANCE_LABEL: &str = "meshwright.io/instance";

/// What a caller asks of a template.
pub struct Instance<'a> {
    pub template: &'a str,
    pub name: &'a str,
    pub values: &'a Values,
}

/// Creates the instance, or changes the one that was made under its name. Gives its documents too.
pub async fn instantiate(
    services: &Services,
    caller: &Caller,
    instance: &Instance<'_>,
    options: Options,
) -> Result<(Vec<Document>, Decision)> {
    let documents = render(services.store.pool(), caller, instance, &[]).await?;
    let options = Options { set: Some(Set::of_instance(instance.template, instance.name)), ..options };
    let decision = apply(services, caller, &documents, &Precondition::None, &options).await?;
    Ok((documents, decision))
}

/// The instance's documents, validated like any that a caller has written, and with `labels` added.
pub(super) async fn render(
    db: impl PgExecutor<'_>,
    caller: &Caller,
    instance: &Instance<'_>,
    labels: &[(&str, &str)],
) -> Result<Vec<Document>> {
    let template = definitions::find(db, caller, DocumentKind::Template, instance.template).await?;
    let mut trees = template.typed_spec::<TemplateSpec>()?.render(instance.name, instance.values)?;
    let own = [(TEMPLATE_LABEL, instance.template), (INSTANCE_LABEL, instance.name)];
    for tree in &mut trees {
        for (key, value) in own.iter().chain(labels) {
            tree["metadata"]["labels"][*key] = json!(value);
        }
    }
    // The caller never saw this text, so a place in it would mislead.
    let unplaced = |fault| ValidationError { line: None, column: None, ..fault };
    let parsed = spec::parse(Value::Array(trees).to_string().as_bytes(), Expect::default());
    Ok(parsed.map_err(|invalid| Invalid { faults: invalid.faults.into_iter().map(unplaced).collect() })?)
}
