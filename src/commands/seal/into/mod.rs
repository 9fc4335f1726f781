//! `seal --into`, on a file that exists.

mod regenerate;

use std::collections::BTreeSet;
use std::path::Path;

use self::regenerate::due_recipes;
use super::generate::Recipe;
use super::options::Options;
use super::values::{PublicHalves, Values};
use crate::document::node::Node;
use crate::envelope::Claims;
use crate::files::atomic;
use crate::files::input::Input;
use crate::repo::rules::Policy;
use crate::repo::sealing::amend::{Changes, EditError, Request, choose, keys_of, name_of};
use crate::repo::sealing::encrypter::Encrypter;
use crate::repo::sealing::plain::PlainSecret;
use crate::repo::source::{Form, SourceFile};
use crate::resource::Strings;
use crate::types::names::showable_key;
use crate::util::command::{CommandError, Console};
use crate::util::text::{abbreviate, shown};

/// One KamusSecret to edit. Without a Secret, its new values come from flags.
struct Job {
    position: usize,
    secret: Option<PlainSecret>,
}

struct Editor<'a> {
    request: &'a Request<'a>,
    options: &'a Options,
    /// The recipes of `--generate` whose keys are missing, or are to be made again.
    recipes: Vec<&'a Recipe>,
    console: &'a dyn Console,
}

pub async fn edit(
    file: &Path,
    options: &Options,
    connect: impl AsyncFnOnce(Option<&Policy>) -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<(Changes, PublicHalves), CommandError> {
    let request = &Request {
        file,
        rules: &options.rules,
        namespaces: options.namespaces.as_ref(),
        service_account: options.service_account.as_deref(),
        binds_name: options.bind_name,
        expires_on: options.expires_on,
        allows_other_key: options.allow_other_key,
        console,
    };
    let editor = Editor { request, options, recipes: Vec::new(), console };
    let SourceFile { text: before, encoding, form, documents: objects, .. } =
        SourceFile::open(Input::File(file.into()))?;
    if let Form::Invalid(error) = form {
        return Err(request.failed(error));
    }
    let only_removes =
        !options.remove.is_empty() && !options.values.any() && options.manifests.is_empty();
    let jobs = editor.jobs(&objects, only_removes || options.values.any())?;
    jobs.iter().try_for_each(|job| editor.check_flags(&objects[job.position]))?;
    let keys = jobs.iter().flat_map(|job| keys_of(&objects[job.position])).collect();
    let recipes = due_recipes(&options.values.recipes, &options.regenerate, &keys, console)?;
    let editor = Editor { recipes, ..editor };
    let (policy, mut encrypter) = if only_removes {
        (None, None)
    } else {
        let policy = options.rules.policy_for_new_values(Some(file))?;
        let encrypter = connect(policy.as_ref()).await?;
        (policy, Some(encrypter))
    };

    let is_only_job = jobs.len() == 1;
    let mut text = before.to_string();
    let (mut changes, mut public_halves) = (Changes::default(), PublicHalves::new());
    for Job { position, secret } in jobs {
        let object = &objects[position];
        let mut sealed = Strings::new();
        if let Some(encrypter) = &mut encrypter {
            let sealer = request.sealer(object, policy.as_ref(), encrypter)?;
            let values;
            (values, public_halves) = editor.new_values(object, secret, &sealer.claims)?;
            sealed = sealer.seal(&values, &options.remove).await?;
        }
        text = request.apply(&text, position, &sealed, &options.remove)?;
        let prefix = if is_only_job { String::new() } else { format!("{}/", name_of(object)) };
        changes.add(object, &sealed, &options.remove, &prefix);
    }
    if text != *before {
        atomic::replace(file, &encoding.encode(&before), &encoding.encode(&text))?;
    }
    Ok((changes, public_halves))
}

impl Editor<'_> {
    fn jobs(&self, objects: &[Node], is_by_flags: bool) -> Result<Vec<Job>, CommandError> {
        let Options { name, namespaces, .. } = self.options;
        let chosen = choose::by_flags(objects, name.as_deref(), namespaces.as_ref())
            .map_err(|problem| self.request.failed(problem));
        if is_by_flags {
            return Ok(vec![Job { position: chosen?, secret: None }]);
        }
        let mut secrets = self.options.read_secrets(self.console)?;
        if secrets.len() == 1 && (chosen.is_ok() || self.options.name.is_some()) {
            return Ok(vec![Job { position: chosen?, secret: secrets.pop() }]);
        }

        let (mut jobs, mut skipped) = (Vec::<Job>::new(), Vec::new());
        for secret in secrets {
            match choose::by_target(objects, &secret)
                .map_err(|problem| self.request.failed(problem))?
            {
                Some(position) if jobs.iter().any(|job| job.position == position) => {
                    return Err(self.request.failed(format!(
                        "several Secrets named {} fit one KamusSecret",
                        secret.name
                    )));
                }
                Some(position) => jobs.push(Job { position, secret: Some(secret) }),
                None => skipped.push(secret.name),
            }
        }
        let none = format!("it has no KamusSecret for {}", abbreviate(&skipped));
        if jobs.is_empty() {
            return Err(self
                .request
                .failed(format!("{none}. For one Secret, choose one with --name")));
        } else if !skipped.is_empty() {
            self.console
                .warn(&format!("{}: {none}, so those were skipped", shown(self.request.file)));
        }
        Ok(jobs)
    }

    fn check_flags(&self, object: &Node) -> Result<(), CommandError> {
        let Options { remove, secret_type, format, .. } = self.options;
        let keys = keys_of(object);
        if let Some(key) = remove.iter().find(|key| !keys.contains(key.as_str())) {
            return Err(self
                .request
                .failed(format!("there is no key {} to remove", showable_key(key))));
        }
        let old_type = object.text_at(&["type"]).unwrap_or("Opaque");
        if secret_type.as_ref().is_some_and(|new| new != old_type) || format.is_some() {
            return Err(CommandError::usage(
                "--into changes only values, so it keeps the file's type and format",
            ));
        }
        self.request.read(object).map(drop)
    }

    fn new_values(
        &self,
        object: &Node,
        secret: Option<PlainSecret>,
        claims: &Claims,
    ) -> Result<(Values, PublicHalves), CommandError> {
        let Self { options, console, .. } = *self;
        let keys = keys_of(object);
        let (mut values, public_halves) = match secret {
            Some(secret) => (self.values_of(secret, object, claims)?, PublicHalves::new()),
            None => options.values.gather(&self.recipes, console)?,
        };
        if options.replace_only {
            values = only_existing(values, &keys, console)
                .map_err(|problem| self.request.failed(problem))?;
        }
        if let Some(key) = options.remove.iter().find(|key| values.contains_key(*key)) {
            return Err(CommandError::usage(format!("{key} is both set and removed")));
        }
        let mut piped = options.values.files.iter().filter_map(|file| file.strip_suffix("=-"));
        let is_emptied = |key: &&str| {
            keys.contains(key) && values.get(*key).is_some_and(|value| value.expose().is_empty())
        };
        if let Some(key) = piped.find(is_emptied) {
            return Err(self.request.failed(format!(
                "standard input is empty, as after a command that failed. To empty {key}, pass \
                 --from-literal {key}="
            )));
        }
        Ok((values, public_halves))
    }

    fn values_of(
        &self,
        secret: PlainSecret,
        object: &Node,
        claims: &Claims,
    ) -> Result<Values, CommandError> {
        let PlainSecret { namespace, mut values, .. } = secret;
        let namespaces = &claims.namespaces;
        if let Some(own) = namespace.filter(|own| !namespaces.covers(own))
            && self.options.namespaces.is_none()
        {
            return Err(self.request.failed(format!(
                "it is for {namespaces}, which would get the values of a Secret in {own}. If you \
                 mean that, pass -n {namespaces}"
            )));
        }
        for template in object.get("templates").map(Node::entries).unwrap_or_default() {
            if values.remove(template.name()).is_some() {
                self.console.note(&format!("skipped {}, which a template makes", template.name()));
            }
        }
        Ok(values)
    }
}

/// A live Secret also holds what templates, merges and webhooks have put there.
fn only_existing(
    mut values: Values,
    keys: &BTreeSet<&str>,
    console: &dyn Console,
) -> Result<Values, EditError> {
    values.retain(|key, _| keys.contains(key.as_str()));
    if values.is_empty() {
        return Err(EditError::NothingToReplace);
    }
    let kept: Vec<_> = keys
        .iter()
        .filter(|key| !values.contains_key(**key))
        .map(|key| showable_key(key))
        .collect();
    if !kept.is_empty() {
        console.warn(&format!("no new value was given for {}", abbreviate(&kept)));
    }
    Ok(values)
}
