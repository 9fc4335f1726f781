//! `seal --into`, on a file that exists.

mod choose;
mod regenerate;
mod terms;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use self::regenerate::due_recipes;
use super::error::EditError;
use super::generate::Recipe;
use super::options::Options;
use super::values::{PublicHalves, Values};
use crate::document::node::Node;
use crate::document::{edit, kamus_secret, template};
use crate::envelope::{Claims, Envelope, Kem, Suite};
use crate::files::atomic;
use crate::files::input::Input;
use crate::repo::rules::Policy;
use crate::repo::sealing::encrypter::{Encrypter, to_strings};
use crate::repo::sealing::inspect::inspect;
use crate::repo::sealing::plain::PlainSecret;
use crate::repo::sealing::{same_keys, size};
use crate::repo::source::{Form, SourceFile};
use crate::resource::validate::check_size;
use crate::resource::{KamusSecret, SecretSpec, Strings};
use crate::types::names::showable_key;
use crate::util::command::{CommandError, Console};
use crate::util::text::abbreviate;

/// The names of keys. Where several KamusSecrets were edited, each is `NAME/KEY`.
#[derive(Default)]
pub struct Changes {
    pub added: Vec<String>,
    pub replaced: Vec<String>,
    pub removed: Vec<String>,
}

/// One KamusSecret to edit. Without a Secret, its new values come from flags.
struct Job {
    position: usize,
    secret: Option<PlainSecret>,
}

struct Editor<'a> {
    input: Input,
    options: &'a Options,
    /// Those of `--generate` whose keys are missing, or are to be made again.
    recipes: Vec<&'a Recipe>,
    console: &'a dyn Console,
}

pub async fn edit(
    file: &Path,
    options: &Options,
    connect: impl AsyncFnOnce(Option<&Policy>) -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<(Changes, PublicHalves), CommandError> {
    let editor = Editor { input: Input::File(file.into()), options, recipes: Vec::new(), console };
    let SourceFile { text: before, encoding, form, documents: objects, .. } =
        SourceFile::open(editor.input.clone())?;
    if let Form::Invalid(error) = form {
        return Err(editor.failed(error));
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

    let is_one = jobs.len() == 1;
    let mut text = before.to_string();
    let (mut changes, mut public_halves) = (Changes::default(), PublicHalves::new());
    for Job { position, secret } in jobs {
        let object = &objects[position];
        let mut sealed = Strings::new();
        if let Some(encrypter) = &mut encrypter {
            (sealed, public_halves) =
                editor.seal(object, secret, policy.as_ref(), encrypter).await?;
        }
        text = editor.apply(&text, position, &sealed)?;
        let name =
            |key: &String| if is_one { key.clone() } else { format!("{}/{key}", name_of(object)) };
        let keys = keys_of(object);
        changes.replaced.extend(sealed.keys().filter(|key| keys.contains(key.as_str())).map(name));
        changes.added.extend(sealed.keys().filter(|key| !keys.contains(key.as_str())).map(name));
        changes.removed.extend(options.remove.iter().map(name));
    }
    if text != *before {
        atomic::replace(file, &encoding.encode(&before), &encoding.encode(&text))?;
    }
    Ok((changes, public_halves))
}

impl Editor<'_> {
    fn jobs(&self, objects: &[Node], is_by_flags: bool) -> Result<Vec<Job>, CommandError> {
        let chosen =
            choose::by_flags(objects, self.options).map_err(|problem| self.failed(problem));
        if is_by_flags {
            return Ok(vec![Job { position: chosen?, secret: None }]);
        }
        let mut secrets = self.options.read_secrets(self.console)?;
        if secrets.len() == 1 && (chosen.is_ok() || self.options.name.is_some()) {
            return Ok(vec![Job { position: chosen?, secret: secrets.pop() }]);
        }

        let (mut jobs, mut skipped) = (Vec::<Job>::new(), Vec::new());
        for secret in secrets {
            match choose::by_target(objects, &secret).map_err(|problem| self.failed(problem))? {
                Some(position) if jobs.iter().any(|job| job.position == position) => {
                    return Err(self.failed(format!(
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
            return Err(self.failed(format!("{none}. For one Secret, choose one with --name")));
        } else if !skipped.is_empty() {
            self.console.warn(&format!("{}: {none}, so those were skipped", self.input));
        }
        Ok(jobs)
    }

    fn check_flags(&self, object: &Node) -> Result<(), CommandError> {
        let Options { remove, secret_type, format, .. } = self.options;
        let keys = keys_of(object);
        if let Some(key) = remove.iter().find(|key| !keys.contains(key.as_str())) {
            return Err(self.failed(format!("there is no key {} to remove", showable_key(key))));
        }
        let old_type = object.text_at(&["type"]).unwrap_or("Opaque");
        if secret_type.as_ref().is_some_and(|new| new != old_type) || format.is_some() {
            return Err(CommandError::usage(
                "--into changes only values, so it keeps the file's type and format",
            ));
        }
        self.read(object).map(drop)
    }

    /// Returns the new ciphertexts for `object`.
    async fn seal(
        &self,
        object: &Node,
        secret: Option<PlainSecret>,
        policy: Option<&Policy>,
        encrypter: &mut Encrypter,
    ) -> Result<(Strings, PublicHalves), CommandError> {
        let old = object.values().filter_map(|(_, entry)| entry.value.text()?.parse().ok());
        let old: Vec<Envelope> = old.collect();
        let old_claims: Vec<_> = old.iter().map(|value| value.claims().into_owned()).collect();
        let terms = terms::terms(object, &old_claims, self.options, policy);
        let mut claims = terms.map_err(|problem| self.failed(problem))?.claims(policy)?;
        if old.iter().any(|value| value.suite() == Suite::Multi) {
            claims = claims.dated();
        }
        encrypter.check(&claims)?;
        if let Encrypter::Key(_, kem) = encrypter {
            *kem = Kem::new(old.iter().any(Envelope::is_post_quantum));
        }

        let (values, public_halves) = self.new_values(object, secret, &claims)?;
        let new = encrypter.encrypt_all(&claims, &values).await?;
        if let Some(value) = new.values().next() {
            let allowed = self.options.allow_other_key;
            let guarded = same_keys::guard((value, &old), encrypter, policy, allowed).await;
            for warning in guarded.map_err(|problem| self.failed(problem))? {
                self.console.warn(&format!("{} {warning}", self.input));
            }
        }
        let stays = |key: &str| {
            !new.contains_key(key) && !self.options.remove.iter().any(|removed| removed == key)
        };
        let kept = object.values().filter(|(_, entry)| stays(entry.name()));
        let mut kept = kept.filter_map(|(_, entry)| entry.value.text()?.parse::<Envelope>().ok());
        if let Some(Policy { rule, keys: Some(keys), .. }) = policy
            && kept.any(|value| !value.is_sealed_to_exactly(keys))
        {
            self.console.warn(&format!(
                "{} has values with other recipients than the new ones, which follow the rule at \
                 {rule}. Run `kamus reencrypt --to-rules` on it",
                self.input
            ));
        }
        Ok((to_strings(&new), public_halves))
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
            values =
                only_existing(values, &keys, console).map_err(|problem| self.failed(problem))?;
        }
        if let Some(key) = options.remove.iter().find(|key| values.contains_key(*key)) {
            return Err(CommandError::usage(format!("{key} is both set and removed")));
        }
        let mut piped = options.values.files.iter().filter_map(|file| file.strip_suffix("=-"));
        let is_emptied = |key: &&str| {
            keys.contains(key) && values.get(*key).is_some_and(|value| value.expose().is_empty())
        };
        if let Some(key) = piped.find(is_emptied) {
            return Err(self.failed(format!(
                "standard input is empty, as after a command that failed. To empty {key}, pass \
                 --from-literal {key}="
            )));
        }
        for (new, old) in [("tls.crt", "tls.key"), ("tls.key", "tls.crt")] {
            if values.contains_key(new) && !values.contains_key(old) && keys.contains(old) {
                console.warn(&format!("nothing shows whether the new {new} fits the sealed {old}"));
            }
        }
        check_size(&values).map_err(CommandError::failed)?;
        inspect(&name_of(object), &values, console)?;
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
            return Err(self.failed(format!(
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

    /// Returns the file's new text.
    fn apply(&self, text: &str, position: usize, sealed: &Strings) -> Result<String, CommandError> {
        let edited = edit::edit(text, position, sealed, &self.options.remove)
            .map_err(|error| self.failed(error))?;
        if let Some(manifest) = self.read(&edited.object)? {
            SecretSpec::read(&manifest).map_err(|invalid| self.failed(invalid.message))?;
        }
        let warning = size::check_size(&name_of(&edited.object), &edited.object.to_json());
        warning
            .map_err(|problem| self.failed(problem))?
            .iter()
            .for_each(|it| self.console.warn(it));
        Ok(edited.text)
    }

    /// `None` for a template, which can be validated only once it is rendered.
    fn read(&self, object: &Node) -> Result<Option<KamusSecret>, CommandError> {
        // Any namespace will do here, since `terms` checks the real one.
        match kamus_secret::read(object, Some("any")) {
            _ if template::has_variables(object) => Ok(None),
            Ok(manifest) => Ok(Some(manifest)),
            Err(all) => Err(CommandError::of_all(
                all.iter().map(|it| format!("{}: {it}", self.input)).collect(),
            )),
        }
    }

    fn failed(&self, problem: impl Display) -> CommandError {
        CommandError::failed(format!("{}: {problem}", self.input))
    }
}

fn keys_of(object: &Node) -> BTreeSet<&str> {
    object.values().map(|(_, entry)| entry.name()).collect()
}

fn name_of(object: &Node) -> String {
    showable_key(object.text_at(&["metadata", "name"]).unwrap_or_default())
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
