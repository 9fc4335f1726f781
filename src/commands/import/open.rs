//! Gets a draft's values from its own file.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::{Draft, SealedScope, Source};
use super::go_template::untranslatable;
use super::plan::Job;
use super::sealed_keys::SealedKeys;
use super::{Options, generator, sealed_secret, sops_objects};
use crate::document::{LineError, objects};
use crate::repo::deployments::Variables;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::sealing::plain::PlainSecret;
use crate::types::scope::Namespaces;
use crate::types::secret::Plaintext;
use crate::util::text::{abbreviate, decode};

type Values = BTreeMap<String, Plaintext>;

pub fn open(job: &mut Job, options: &Options) -> Result<(), Finding> {
    let name = job.name().unwrap_or_default().to_owned();
    let digest_with_variables = job.digest_with_variables();
    let Job { draft, namespaces, is_deployed, variables, .. } = job;
    let Draft { origin, source, secret, target, templates, notes, .. } = draft;
    let wanted = namespaces.clone();
    let mut unseal = |scope, sealed: &BTreeMap<String, Vec<u8>>| {
        unseal(sealed, scope, &name, namespaces, &options.sealed_keys)
    };
    match source {
        Source::Sealed(scope, sealed) => secret.values = unseal(*scope, sealed)?,
        Source::SealedBlob(scope, blob) => {
            let opened = unseal(*scope, &[("spec.data".into(), blob.clone())].into())?;
            let whole = whole_secret(&opened["spec.data"])?;
            target.labels = sealed_secret::carried(&whole.labels);
            target.annotations = sealed_secret::carried(&whole.annotations);
            (secret.values, secret.secret_type, secret.immutable) =
                (whole.values, whole.secret_type, whole.immutable);
        }
        Source::Sops(file, position, index) => {
            let object = file.objects(options.ignores_mac)?.get(*position);
            let object = object.ok_or(Rule::CannotOpen.finding("sops gave another object"))?;
            *secret = sops_objects::secret(object, *index)?;
            let keys = sops_objects::text_keys(object);
            if let Some(note) = substitute(&mut secret.values, keys, variables)? {
                notes.push(note);
                origin.digest = digest_with_variables;
            }
        }
        Source::Generator(inputs) => {
            secret.values = generator::values(inputs, options.ignores_mac)?
        }
    }
    if *is_deployed && *namespaces != wanted {
        let problem = format!("it opens only in {namespaces}, and is deployed to {wanted}");
        return Err(Rule::WrongScope
            .finding(problem)
            .help("Take it out of the roots in which it fails today"));
    }
    for (name, template) in templates {
        let rendered =
            template.as_ref().map_err(Clone::clone).and_then(|it| it.render(&secret.values));
        rendered.map_err(|cause| untranslatable(name, &cause))?;
    }
    Ok(())
}

/// Fills Flux's variables in, since Flux cannot do so inside a sealed value. Returns a note if any
/// value changed.
fn substitute<'a>(
    values: &mut Values,
    keys: impl Iterator<Item = &'a str>,
    of_each_root: &BTreeSet<Option<Variables>>,
) -> Result<Option<String>, Finding> {
    let (mut filled, mut unknown) = (Vec::new(), Vec::new());
    for key in keys {
        let Some(value) = values.get_mut(key) else { continue };
        let Ok(text) = str::from_utf8(value.expose()) else { continue };
        let result = |variables: &Option<Variables>| match variables {
            Some(variables) => variables.exactly(text).map(Plaintext::new),
            None => Some(value.clone()),
        };
        let results = Vec::from_iter(of_each_root.iter().map(result));
        match results.first() {
            Some(Some(first)) if results.iter().all(|it| it.as_ref() == Some(first)) => {
                filled.extend((first != value).then(|| key.to_owned()));
                *value = first.clone();
            }
            Some(_) => unknown.push(key.to_owned()),
            None => {}
        }
    }
    if !unknown.is_empty() {
        let problem =
            format!("only the cluster knows what Flux fills in for {}", abbreviate(&unknown));
        return Err(Rule::Unverified.finding(problem).help("Pass --from-cluster"));
    }
    let note = format!("Flux's variables are filled in for good in {}", abbreviate(&filled));
    Ok((!filled.is_empty()).then_some(note))
}

/// Narrows `namespaces` to the one that the values were sealed for.
fn unseal(
    sealed: &BTreeMap<String, Vec<u8>>,
    scope: SealedScope,
    name: &str,
    namespaces: &mut Namespaces,
    keys: &SealedKeys,
) -> Result<Values, Finding> {
    if keys.count() == 0 && !sealed.is_empty() {
        return Err(Rule::CannotOpen
            .finding("it needs a key")
            .help("Pass --sealed-secrets-key FILE, or --from-cluster"));
    }
    let mut fewest_unopened: Option<Vec<String>> = None;
    for namespace in namespaces.clone().iter() {
        let label = match scope {
            SealedScope::Strict => format!("{namespace}/{name}"),
            SealedScope::NamespaceWide => namespace.into(),
            SealedScope::ClusterWide => String::new(),
        };
        let opened =
            sealed.iter().filter_map(|(key, it)| Some((key.clone(), keys.open(it, &label)?)));
        let values: Values = opened.collect();
        let unopened =
            Vec::from_iter(sealed.keys().filter(|key| !values.contains_key(*key)).cloned());
        if unopened.is_empty() {
            if scope != SealedScope::ClusterWide {
                *namespaces = Namespaces::new([namespace])
                    .map_err(|error| Rule::CannotOpen.finding(error))?;
            }
            return Ok(values);
        }
        fewest_unopened = fewest_unopened.into_iter().chain([unopened]).min_by_key(Vec::len);
    }
    Err(Rule::CannotOpen.finding(format_args!("none of the {} key(s) opens {} for {namespaces}/{name}",
        keys.count(),
        abbreviate(&fewest_unopened.unwrap_or_default()),
    )).help("Make a new backup, since Sealed Secrets adds a key every 30 days; check the name, namespace and scope; or pass --from-cluster"))
}

fn whole_secret(json: &Plaintext) -> Result<PlainSecret, Finding> {
    let text = decode(json.expose()).map_err(|error| Rule::CannotOpen.finding(error))?;
    let object = objects::parse(&text).map_err(LineError::from)?.pop();
    let object = object.ok_or(Rule::CannotOpen.finding("spec.data holds no Secret"))?;
    let mut secret = PlainSecret::read(&object).map_err(|mut all| all.remove(0))?;
    secret.drop_revealing_metadata();
    Ok(secret)
}
