//! A root as files that kustomize can safely build, even if a stranger wrote it.
//!
//! Every file is written anew, under a name of ours, from fields that we know. So no path or URL from
//! the repository reaches kustomize, and it has nothing to fetch, to run, or to read elsewhere.

mod generators;
mod patches;
mod plugins;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::fields::{self, Field};
use super::masks::{Lines, Masks, Origin};
use super::root::{Contents, Root};
use super::tree::{self, Place, Tree, Unreachable, folder_of};
use crate::document::node::{MAX_DEPTH, Node};
use crate::document::{LineError, yaml};
use crate::files::walk::is_kustomization;
use crate::repo::rules;
use crate::repo::source::Form;
use crate::types::names::showable_key;

/// Each object gets this annotation, with a token for its place.
pub const ORIGIN: &str = "kamus.soluto.com/origin";

/// What kustomize would refuse too.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Invalid(String),
    #[error("it is a template")]
    Template,
    #[error("Flux takes it for a manifest. Name it in .sourceignore")]
    RulesUnderFlux,
    #[error("it names a file or a kustomization that doesn't exist")]
    Missing,
    #[error("its kustomizations are nested over {MAX_DEPTH} deep")]
    TooDeep,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Omission {
    #[error("a remote file or repository")]
    Remote,
    #[error("a path outside the repository")]
    Outside,
    #[error("a Helm chart")]
    Chart,
    #[error("a plugin")]
    Plugin,
    #[error("a folder of generators or transformers")]
    PluginFolder,
    #[error("the unknown field {0}")]
    Field(String),
    #[error("a replacement with a part of a Secret's or a generated value")]
    PartialReplacement,
    #[error("a replacement whose source was left out")]
    SourceOfReplacement,
    #[error("a .env file that cannot be read")]
    EnvFile,
}

pub struct LeftOut {
    pub place: Place,
    pub what: Omission,
    /// The omitted part could change or move an object that holds values.
    pub may_edit: bool,
}

/// An object as its file has it, masked.
pub struct Original {
    pub json: Json,
    pub is_generated: bool,
}

pub struct Stage<'a> {
    tree: &'a Tree,
    /// Each file's name and text. The root is the folder `0`.
    pub files: Vec<(String, String)>,
    pub masks: Masks,
    /// Secrets, similar kinds and generated objects, by the number of their origin's token.
    pub originals: HashMap<usize, Original>,
    pub left_out: Vec<LeftOut>,
    pub is_patched: bool,
    /// The number of each kustomization's folder.
    folders: HashMap<Arc<Path>, usize>,
    /// The kind and name of each object so far.
    names: BTreeSet<(String, String)>,
    /// The name prefixes and suffixes so far.
    affixes: BTreeSet<String>,
    depth: usize,
}

/// The kustomization that is being written.
struct Context<'a> {
    number: usize,
    /// The folder of the repository that the kustomization's paths are relative to.
    folder: &'a Path,
    fields: Map<String, Json>,
}

type Staged<T> = Result<T, (Place, Fault)>;

impl Context<'_> {
    fn push(&mut self, field: &str, item: impl Into<Json>) {
        if let Json::Array(items) = self.fields.entry(field).or_insert_with(|| json!([])) {
            items.push(item.into());
        }
    }
}

impl<'a> Stage<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let (files, masks, originals, left_out, folders, names, affixes) = Default::default();
        Self {
            tree,
            files,
            masks,
            originals,
            left_out,
            is_patched: false,
            folders,
            names,
            affixes,
            depth: 0,
        }
    }

    pub fn add_root(&mut self, root: &Root) -> Staged<()> {
        let mut context = Context { number: 0, folder: &root.folder, fields: Map::new() };
        self.folders.insert(root.folder.clone(), 0);
        match &root.contents {
            Contents::Kustomization(file) => self.add_fields_of(file, &mut context)?,
            Contents::Files(files) => {
                let needs_names = root.is_kustomized();
                for file in files {
                    if is_kustomization(file) {
                        let folder = self.add_kustomization(file)?;
                        context.push("resources", folder);
                    } else if file.ends_with(rules::FILE_NAME) {
                        return Err((Place { file: file.clone(), line: 1 }, Fault::RulesUnderFlux));
                    } else if let Ok(mut documents) = documents(file) {
                        // A folder may hold other YAML too.
                        documents.retain(|document| {
                            document.get("kind").is_some()
                                && (!needs_names || document.get("metadata").is_some())
                        });
                        self.add_objects(file, &documents, &mut context);
                    }
                }
            }
        }
        let Place { file, line } = root.place.clone();
        let origin = Origin { file, document: line, lines: Lines::At(line) };
        for edits in root.edits.iter().flat_map(|text| yaml::documents(text).unwrap_or_default()) {
            self.add_fields(&edits, &origin, &mut context)?;
        }
        if root.is_kustomized() {
            self.finish(context);
        }
        Ok(())
    }

    /// Returns the staged folder's path, as another kustomization names it.
    fn add_kustomization(&mut self, file: &Arc<Path>) -> Staged<String> {
        let (folder, next) = (folder_of(file), self.folders.len());
        let number = *self.folders.entry(folder.into()).or_insert(next);
        if number == next {
            self.depth += 1;
            if self.depth > MAX_DEPTH {
                return Err((Place { file: file.clone(), line: 1 }, Fault::TooDeep));
            }
            let mut context = Context { number, folder, fields: Map::new() };
            self.add_fields_of(file, &mut context)?;
            self.finish(context);
            self.depth -= 1;
        }
        Ok(format!("../{number}"))
    }

    fn add_fields_of(&mut self, file: &Arc<Path>, context: &mut Context<'_>) -> Staged<()> {
        let documents = documents(file)?;
        documents.first().map_or(Ok(()), |it| self.add_fields(it, &Origin::of(file, it), context))
    }

    fn add_fields(
        &mut self,
        kustomization: &Node,
        origin: &Origin,
        context: &mut Context<'_>,
    ) -> Staged<()> {
        let mut entries = Vec::from_iter(kustomization.entries());
        // Kustomize applies the old kind of patch first.
        entries.sort_by_key(|entry| {
            let name = entry.name();
            (Field::named(name), !name.eq_ignore_ascii_case("patchesStrategicMerge"))
        });
        for entry in entries.into_iter().filter(|entry| !entry.value.is_null()) {
            let (name, field) = (entry.name().to_ascii_lowercase(), Field::named(entry.name()));
            match field {
                Field::Irrelevant => {}
                Field::Selective if self.is_incomplete() => {}
                Field::Setting | Field::Selective => {
                    let is_affix = name == "nameprefix" || name == "namesuffix";
                    if is_affix {
                        self.affixes.extend(entry.value.text().map(String::from));
                    }
                    context.fields.insert(name, self.masks.mask(&entry.value, origin, None));
                }
                Field::Unknown => {
                    self.leave_out(
                        origin,
                        &entry.key,
                        Omission::Field(showable_key(entry.name())),
                        true,
                    );
                }
                _ => {
                    for item in fields::items(&entry.value) {
                        self.add_item(field, &name, item, origin, context)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_item(
        &mut self,
        field: Field,
        name: &str,
        item: &Node,
        origin: &Origin,
        context: &mut Context<'_>,
    ) -> Staged<()> {
        match field {
            Field::Resources | Field::Components => {
                let is_component = field == Field::Components;
                let Some(path) = self.resolve(item, origin, context, is_component)? else {
                    return Ok(());
                };
                if path.is_file() && !is_component {
                    self.add_objects(&path, &documents(&path)?, context);
                } else {
                    let file = self.tree.kustomization_in(&path);
                    let folder = self.add_kustomization(
                        &file.ok_or((origin.place(item.line), Fault::Missing))?,
                    )?;
                    context.push(if is_component { "components" } else { "resources" }, folder);
                }
            }
            Field::Generators { are_secret } => {
                self.add_generator(item, are_secret, origin, context)?
            }
            Field::GeneratorPlugins | Field::TransformerPlugins => {
                self.add_plugins(item, field == Field::TransformerPlugins, origin, context)?;
            }
            Field::Patches => {
                let field = if name == "patchesjson6902" { name } else { "patches" };
                self.patches(item, origin, context)?
                    .into_iter()
                    .for_each(|it| context.push(field, it));
            }
            Field::Replacements => {
                self.replacements(item, origin, context)?
                    .into_iter()
                    .for_each(|it| context.push(name, it));
            }
            Field::Files => {
                self.copy(item, origin, context)?.into_iter().for_each(|it| context.push(name, it))
            }
            Field::Schema => {
                let path = fields::get(item, "path").map(|path| self.copy(path, origin, context));
                context.fields.extend(
                    path.transpose()?.flatten().map(|it| (name.into(), json!({"path": it}))),
                );
            }
            _ => self.leave_out(origin, item, Omission::Chart, false),
        }
        Ok(())
    }

    fn add_objects(&mut self, file: &Arc<Path>, documents: &[Node], context: &mut Context<'_>) {
        let objects = documents.iter().map(|document| {
            let origin = Origin::of(file, document);
            let mut json = self.masks.mask(document, &origin, None);
            if let Some(fields) = json.as_object_mut() {
                fields.remove("sops");
            }
            let token = self.add_original(json.clone(), false, &origin, document.line);
            annotate(json.get_mut("metadata"), token);
            json
        });
        let objects = Vec::from_iter(objects);
        if !objects.is_empty() {
            let name = self.write(&objects, context);
            context.push("resources", name);
        }
    }

    /// Returns the token for [`ORIGIN`].
    fn add_original(
        &mut self,
        json: Json,
        is_generated: bool,
        origin: &Origin,
        line: usize,
    ) -> String {
        let token = self.masks.token(Some(""), origin, line);
        let [kind, name] = [&json["kind"], &json["metadata"]["name"]]
            .map(|it| it.as_str().unwrap_or_default().to_owned());
        // SOPS may have encrypted the kind.
        if is_generated || kind.ends_with("Secret") || kind.starts_with("ENC[") {
            let number = self.masks.find(&token).map(|(number, _)| number);
            self.originals.extend(number.map(|number| (number, Original { json, is_generated })));
        }
        self.names.insert((kind, name));
        token
    }

    /// Returns the name of a masked copy.
    fn copy(
        &mut self,
        reference: &Node,
        origin: &Origin,
        context: &Context<'_>,
    ) -> Staged<Option<String>> {
        let Some(file) = self.resolve(reference, origin, context, true)? else { return Ok(None) };
        let masked = documents(&file)?
            .iter()
            .map(|document| self.masks.mask(document, &Origin::of(&file, document), None))
            .collect::<Vec<_>>();
        Ok(Some(self.write(&masked, context)))
    }

    /// `None` if the file is left out.
    fn resolve(
        &mut self,
        reference: &Node,
        origin: &Origin,
        context: &Context<'_>,
        may_edit: bool,
    ) -> Staged<Option<Arc<Path>>> {
        self.resolve_text(
            reference.scalar().unwrap_or_default(),
            reference,
            origin,
            context,
            may_edit,
        )
    }

    fn resolve_text(
        &mut self,
        path: &str,
        node: &Node,
        origin: &Origin,
        context: &Context<'_>,
        may_edit: bool,
    ) -> Staged<Option<Arc<Path>>> {
        let what = match self.tree.resolve(context.folder, path) {
            Ok(found) if !path.is_empty() => return Ok(Some(found)),
            Err(Unreachable::Remote) => Omission::Remote,
            Err(Unreachable::Outside) => Omission::Outside,
            _ => return Err((origin.place(node.line), Fault::Missing)),
        };
        self.leave_out(origin, node, what, may_edit);
        Ok(None)
    }

    fn leave_out(&mut self, origin: &Origin, node: &Node, what: Omission, may_edit: bool) {
        self.left_out.push(LeftOut { place: origin.place(node.line), what, may_edit });
    }

    /// Objects may be missing, so nothing may insist on finding one.
    fn is_incomplete(&self) -> bool {
        !self.left_out.is_empty()
    }

    /// Whether an object may be there by now, with or without its prefixes and suffixes.
    fn may_have(&self, kind: Option<&str>, name: Option<&str>) -> bool {
        let bare = |name: &str| {
            self.affixes.iter().fold(name.to_owned(), |name, affix| name.replace(affix, ""))
        };
        let name = name.map(bare);
        self.names.iter().any(|(own_kind, own_name)| {
            kind.is_none_or(|kind| kind == own_kind)
                && name.as_ref().is_none_or(|name| *name == bare(own_name))
        })
    }

    /// Returns the file's name. JSON is YAML too.
    fn write(&mut self, documents: &[Json], context: &Context<'_>) -> String {
        let name = format!("{}.yaml", self.files.len());
        let text = Vec::from_iter(documents.iter().map(Json::to_string)).join("\n---\n");
        self.files.push((format!("{}/{name}", context.number), text));
        name
    }

    fn finish(&mut self, mut context: Context<'_>) {
        // Kustomize refuses an empty kustomization, which leaving parts out can produce.
        context.fields.entry("resources").or_insert_with(|| json!([]));
        let text = Json::Object(context.fields).to_string();
        self.files.push((format!("{}/kustomization.yaml", context.number), text));
    }
}

fn documents(file: &Arc<Path>) -> Staged<Vec<Node>> {
    let source = tree::read(file);
    let at = |line| Place { file: file.clone(), line };
    match source.form {
        Form::Invalid(LineError { line, message }) => Err((at(line), Fault::Invalid(message))),
        Form::Manifest => Ok(source.documents),
        _ => source.into_objects().map_err(|_| (at(1), Fault::Template)),
    }
}

/// `holder` is an object's metadata, or a generator's options.
fn annotate(holder: Option<&mut Json>, token: String) {
    if let Some(Json::Object(holder)) = holder {
        let annotations = holder.entry("annotations").or_insert(Json::Null);
        if annotations.is_null() || annotations.is_object() {
            annotations[ORIGIN] = token.into();
        }
    }
}
