//! `kamus edit`: the values of one KamusSecret in the user's editor. Only those that change are sealed.

pub mod buffer;
mod editor;

use std::path::PathBuf;

use zeroize::Zeroizing;

use self::buffer::{Edits, Field};
use self::editor::Editor;
use crate::cipher::{Cipher, Ciphertext, DecryptError};
use crate::document::node::Node;
use crate::document::render::{Format, render};
use crate::files::atomic;
use crate::files::input::Input;
use crate::files::lock::WriteLock;
use crate::repo::rules::{Policy, Rules};
use crate::repo::sealing::amend::{Changes, Request, choose};
use crate::repo::sealing::encrypter::Encrypter;
use crate::repo::sealing::plain::PlainSecret;
use crate::repo::source::{Form, SourceFile};
use crate::types::limits;
use crate::types::names::{is_dns_subdomain, showable_key};
use crate::types::scope::Namespaces;
use crate::util::command::{CommandError, Console};
use crate::util::text::{Encoding, decode, decode_base64};

pub struct Options {
    pub file: PathBuf,
    /// Of the KamusSecret, if the file has several or is new.
    pub name: Option<String>,
    pub namespaces: Option<Namespaces>,
    pub allows_other_key: bool,
    /// It shows the values that it opens.
    pub cipher: Option<Cipher>,
    pub rules: Rules,
}

/// The file as it was last read.
struct Version {
    source: SourceFile,
    position: usize,
    is_new: bool,
}

struct Session<'a> {
    options: &'a Options,
    request: Request<'a>,
    policy: Option<Policy>,
    encrypter: Encrypter,
    version: Version,
}

pub async fn edit(
    options: &Options,
    connect: impl AsyncFnOnce(Option<&Policy>) -> Result<Encrypter, CommandError>,
    console: &dyn Console,
) -> Result<Changes, CommandError> {
    let request = Request {
        file: &options.file,
        rules: &options.rules,
        namespaces: options.namespaces.as_ref(),
        service_account: None,
        binds_name: false,
        expires_on: None,
        allows_other_key: options.allows_other_key,
        console,
    };
    // Everything that could refuse the result comes first, so that nobody types in vain.
    let policy = options.rules.policy_for_new_values(Some(&options.file))?;
    let version = Version::read(options, &request)?;
    let mut encrypter = connect(policy.as_ref()).await?;
    request.sealer(version.object(), policy.as_ref(), &mut encrypter)?.check_keys().await?;
    let fields = fields(version.object(), options.cipher.as_ref()).await?;

    let mut session = Session { options, request, policy, encrypter, version };
    let (editor, mut last_failure) = (Editor::new()?, None);
    let mut text = Zeroizing::new(buffer::render(&fields).as_bytes().to_vec());
    loop {
        let saved = Input::File(editor.edit(&text)?).bytes(limits::INPUT_FILE_BYTES)?;
        let (typed, result) = match decode(&saved) {
            Ok(typed) => {
                let result = session.save(&typed, &fields).await;
                (typed, result)
            }
            Err(error) => {
                let typed = Zeroizing::new(String::from_utf8_lossy(&saved).into());
                (typed, Err(CommandError::failed(format!("cannot read this text: {error}"))))
            }
        };
        let problem = match result {
            Ok(changes) => return Ok(changes),
            Err(problem) => problem.to_string(),
        };
        // Leaving a mistake as it is gives up.
        let failure = (Zeroizing::new(buffer::without_notice(&typed).to_owned()), problem.clone());
        if last_failure.replace(failure) == last_failure {
            return Err(CommandError::failed(format!(
                "nothing was changed, because of this: {problem}"
            )));
        }
        text = Zeroizing::new(
            buffer::with_notice(&typed, &format!("error: {problem}")).as_bytes().into(),
        );
    }
}

impl Session<'_> {
    /// It reads the file again, which may have changed while the editor was open.
    async fn save(&mut self, typed: &str, fields: &[Field]) -> Result<Changes, CommandError> {
        let Self { options, request, policy, encrypter, version } = self;
        let Edits { set, mut removed, escaped } =
            buffer::parse(typed, fields).map_err(CommandError::failed)?;
        let mut changes = Changes::default();
        if set.is_empty() && removed.is_empty() {
            return Ok(changes);
        }
        let _lock = WriteLock::to_edit(&options.file, || {})?;
        let latest = Version::read(options, request)?;
        if latest.is_new && !version.is_new {
            return Err(
                request.failed("it has gone meanwhile. Restore it, and leave the editor again")
            );
        }
        let earlier = std::mem::replace(version, latest);
        if let Some(key) =
            set.keys().chain(&removed).find(|key| earlier.value(key) != version.value(key))
        {
            let key = showable_key(key);
            return Err(request.failed(format_args!(
                "{key} has changed meanwhile. To replace that, leave the editor again"
            )));
        }
        removed.retain(|key| version.value(key).is_some());

        let SourceFile { text, encoding, .. } = &version.source;
        let sealer = request.sealer(version.object(), policy.as_ref(), encrypter)?;
        let sealed = sealer.seal(&set, &removed).await?;
        let edited = request.apply(text, version.position, &sealed, &removed)?;
        let stored = if version.is_new { Vec::new() } else { encoding.encode(text) };
        atomic::replace(&options.file, &stored, &encoding.encode(&edited))?;
        for key in escaped {
            request.console.warn(&format!(
                "in the value of {key}, a backslash was read as an escape. To keep it as typed, use single quotes"
            ));
        }
        changes.add(version.object(), &sealed, &removed, "");
        Ok(changes)
    }
}

impl Version {
    fn read(options: &Options, request: &Request<'_>) -> Result<Self, CommandError> {
        let input = Input::File(options.file.clone());
        let is_new = !options.file.metadata().is_ok_and(|found| found.len() > 0);
        let source = match is_new {
            true => {
                SourceFile::new(input, (empty_manifest(options)?.into(), Encoding::Bytes), true)
            }
            false => SourceFile::open(input)?,
        };
        if let Form::Invalid(error) = &source.form {
            return Err(request.failed(error));
        }
        let position =
            choose::by_flags(&source.documents, options.name.as_deref(), request.namespaces);
        let version =
            Self { position: position.map_err(|error| request.failed(error))?, source, is_new };
        request.read(version.object())?;
        Ok(version)
    }

    fn object(&self) -> &Node {
        &self.source.documents[self.position]
    }

    fn value(&self, key: &str) -> Option<serde_json::Value> {
        self.object()
            .values()
            .find(|(_, entry)| entry.name() == key)
            .map(|(_, entry)| entry.value.to_json())
    }
}

fn empty_manifest(
    Options { file, name, namespaces, rules, .. }: &Options,
) -> Result<String, CommandError> {
    let stem =
        file.file_stem().and_then(|stem| stem.to_str()).filter(|stem| is_dns_subdomain(stem));
    let name = name.as_deref().or(stem).ok_or_else(|| {
        CommandError::usage("the file's name is no name for a KamusSecret, so pass --name")
    })?;
    let namespaces = namespaces.clone().or(rules.namespaces(Some(file))?);
    let namespace = namespaces.as_ref().and_then(Namespaces::name).map(String::from);
    let secret = PlainSecret { name: name.into(), namespace, ..PlainSecret::default() };
    let format =
        if file.extension().is_some_and(|it| it == "json") { Format::Json } else { Format::Yaml };
    Ok(render(&[secret.manifest(None, Default::default())], format)?)
}

async fn fields(object: &Node, cipher: Option<&Cipher>) -> Result<Vec<Field>, CommandError> {
    let mut fields = Vec::new();
    for (field, entry) in object.values() {
        let shown = match (entry.value.text().unwrap_or_default().parse(), cipher) {
            (Err(_), _) => Err("the file has no ciphertext here"),
            (Ok(_), None) => Err(""),
            (Ok(Ciphertext::Legacy(_)), _) => Err("an old value from Kamus"),
            (Ok(Ciphertext::Current(value)), Some(cipher)) => match cipher.recover(&value).await {
                // The controller decodes what stands in `data`.
                Ok(opened) if field == "data" => {
                    decode_base64(opened.expose()).and_then(|it| as_text(&it)).ok_or("binary")
                }
                Ok(opened) => as_text(opened.expose()).ok_or("binary"),
                Err(outage @ DecryptError::Unavailable(_)) => {
                    return Err(CommandError::failed(format!(
                        "{} {outage}",
                        showable_key(entry.name())
                    )));
                }
                Err(_) => Err("your key doesn't open it"),
            },
        };
        fields.push(Field { key: entry.name().into(), shown });
    }
    Ok(fields)
}

fn as_text(bytes: &[u8]) -> Option<Zeroizing<String>> {
    str::from_utf8(bytes).ok().map(|text| text.to_owned().into())
}
