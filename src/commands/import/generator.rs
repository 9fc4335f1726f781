//! A kustomization's `secretGenerator`, or an entry of KSOPS's `secretFrom`, that reads files under SOPS.

use std::collections::BTreeMap;
use std::path::Path;

use super::draft::{Draft, GeneratorInput, Origin, Source, Tool};
use super::report::SEAL_LIVE;
use super::sops::{Format, SopsFile};
use super::sops_objects;
use crate::document::dotenv::{self, Dialect};
use crate::document::node::Node;
use crate::files::git::is_tracked;
use crate::files::input::Input;
use crate::repo::deployments::fields;
use crate::repo::diagnostic::{Finding, Rule};
use crate::repo::sealing::plain::{PlainSecret, strings};
use crate::repo::source::SourceFile;
use crate::resource::Strings;
use crate::types::names::{is_data_key, is_dns_subdomain, showable_key};
use crate::types::secret::Plaintext;
use crate::util::text::{decode, shown};

/// `None` if the generator reads no SOPS file.
pub fn read(
    origin: Origin,
    kustomization: &Node,
    generator: &Node,
) -> Result<Option<Draft>, Finding> {
    let (mut inputs, in_git) = inputs(&origin.file, generator, Some(Dialect::Kubectl));
    for input in &mut inputs {
        if let GeneratorInput::File(key, file) = input {
            file.output = Some(Format::of_key(key));
        }
    }
    if !inputs.iter().filter_map(GeneratorInput::file).any(|file| file.format.is_some()) {
        return Ok(None);
    }
    if generator.text_at(&["behavior"]).is_some_and(|it| it != "create") {
        return Err(Rule::Overlaid
            .finding("it changes the Secret of a base")
            .help(format_args!("Seal the result: {SEAL_LIVE}")));
    }
    let options = [kustomization.get("generatorOptions"), generator.get("options")];
    let options = || options.iter().flatten();
    let is_on = |name| options().any(|it| it.get(name).is_some_and(|it| it.to_json() == true));
    let merged = |field| -> Result<Strings, Finding> {
        let maps: Result<Vec<_>, _> = options().map(|it| strings(it, field)).collect();
        Ok(maps?.into_iter().flatten().collect())
    };
    let name = generator.text_at(&["name"]).filter(|name| is_dns_subdomain(name));
    let secret = PlainSecret {
        name: name
            .ok_or(
                Rule::InvalidManifest
                    .finding("the generator has no valid name")
                    .help("Correct that"),
            )?
            .into(),
        namespace: generator.text_at(&["namespace"]).map(String::from),
        secret_type: generator.text_at(&["type"]).map(String::from),
        labels: merged("labels")?,
        annotations: merged("annotations")?,
        immutable: is_on("immutable"),
        values: BTreeMap::new(),
    };
    let settings: Vec<_> = options().chain([&generator]).map(|it| it.to_json()).collect();
    let original = format!("{}{in_git}", serde_json::json!(settings));
    let origin = origin.with(Tool::Generator, &original);
    let mut draft = Draft::new(origin, Source::Generator(inputs), secret);
    if !is_on("disableNameSuffixHash") {
        draft.lose_suffix();
    }
    Ok(Some(draft))
}

pub fn read_ksops(origin: Origin, entry: &Node) -> Result<Draft, Finding> {
    let (inputs, in_git) = inputs(&origin.file, entry, None);
    let origin = origin.with(Tool::Generator, &format!("{}{in_git}", entry.to_json()));
    let mut draft =
        Draft::new(origin, Source::Generator(inputs), sops_objects::settings(entry, 0)?);
    entry.get("metadata").into_iter().for_each(|metadata| draft.follow_ksops(metadata));
    Ok(draft)
}

/// Also returns the text of the inputs that are in Git, for the digest.
fn inputs(
    holder: &Path,
    generator: &Node,
    dialect: Option<Dialect>,
) -> (Vec<GeneratorInput>, String) {
    let listed = |field| fields::listed(generator, field).iter().filter_map(Node::scalar);
    let envs = listed("envs").chain(listed("env")).map(|file| (None, file));
    let files = listed("files").chain(listed("binaryFiles")).map(|item| {
        let (key, file) = fields::key_and_file(item);
        (Some(key.to_owned()), file)
    });
    let (mut inputs, mut in_git) = (Vec::new(), String::new());
    for (key, file) in envs.chain(files) {
        let path = holder.with_file_name(file);
        let source =
            path.is_file().then(|| SourceFile::open(Input::File(path.clone())).ok()).flatten();
        let format = source.as_ref().and_then(Format::of);
        // Line by line, since Git may convert line endings.
        let is_in_git = format.is_some() || is_tracked(&path);
        if is_in_git {
            in_git.extend(source.iter().flat_map(|source| source.text.lines()));
        }
        let file = SopsFile::new(&path, format);
        inputs.push(match key {
            Some(key) => GeneratorInput::File(key, file),
            None => GeneratorInput::Env(dialect, file),
        });
    }
    for (key, value) in listed("literals").map(|it| it.split_once('=').unwrap_or((it, ""))) {
        let unquoted = ['"', '\''].iter().find_map(|&it| value.strip_prefix(it)?.strip_suffix(it));
        inputs.push(GeneratorInput::Literal(key.into(), Plaintext::new(unquoted.unwrap_or(value))));
    }
    (inputs, in_git)
}

pub fn values(
    inputs: &[GeneratorInput],
    ignores_mac: bool,
) -> Result<BTreeMap<String, Plaintext>, Finding> {
    let mut values = BTreeMap::new();
    for input in inputs {
        for (key, value) in input.values(ignores_mac)? {
            if !is_data_key(&key) || values.insert(key.clone(), value).is_some() {
                return Err(Rule::InvalidManifest.finding(format!(
                    "the key {} is not valid, or comes twice",
                    showable_key(&key)
                )));
            }
        }
    }
    Ok(values)
}

impl GeneratorInput {
    pub fn file(&self) -> Option<&SopsFile> {
        match self {
            Self::File(_, file) | Self::Env(_, file) => Some(file),
            Self::Literal(..) => None,
        }
    }

    fn values(&self, ignores_mac: bool) -> Result<Vec<(String, Plaintext)>, Finding> {
        let (dialect, file) = match self {
            Self::Literal(key, value) => return Ok(vec![(key.clone(), value.clone())]),
            Self::File(_, file) => (None, file),
            Self::Env(dialect, file) => (*dialect, file),
        };
        let in_file = |problem: Finding| problem.about(format_args!("{}:", shown(&file.path)));
        let bytes = file.decrypt(ignores_mac).map_err(in_file)?;
        if let Self::File(key, _) = self {
            return Ok(vec![(key.clone(), bytes)]);
        }
        let text =
            decode(bytes.expose()).map_err(|error| in_file(Rule::Unreadable.finding(error)))?;
        let parsed = dotenv::parse(&text, dialect).map_err(|problems| {
            in_file(Rule::Unreadable.finding(
                Vec::from_iter(problems.errors.iter().map(ToString::to_string)).join("; "),
            ))
        })?;
        Ok(parsed.variables.into_iter().map(|it| (it.key, it.value)).collect())
    }
}
