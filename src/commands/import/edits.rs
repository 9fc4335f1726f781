//! The edits that list each new file, and later those that remove its original.
//!
//! All are made on copies of the files' text, so that an entry gets all of its edits or none.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::draft::Tool;
use super::report::{Edit, Entry};
use crate::document::node::Node;
use crate::document::objects::is_kind;
use crate::document::{lists, yaml};
use crate::files::atomic;
use crate::files::input::Input;
use crate::files::walk::is_kustomization;
use crate::repo::deployments::Deployments;
use crate::repo::diagnostic::Diagnostic;
use crate::repo::diagnostic::{Finding, Rule};
use crate::util::command::CommandError;
use crate::util::text::{Encoding, printable, shown};

#[derive(Clone)]
pub struct Editor<'a> {
    deployments: &'a Deployments,
    /// By resolved path.
    files: BTreeMap<PathBuf, Text>,
    pub edits: Vec<Edit>,
}

#[derive(Clone)]
struct Text {
    encoding: Encoding,
    old: Arc<str>,
    /// `None` once the file is deleted.
    new: Option<Arc<str>>,
}

impl Text {
    fn is_changed(&self) -> bool {
        self.new.as_ref() != Some(&self.old)
    }
}

type Edited = Result<(), Finding>;

impl<'a> Editor<'a> {
    pub fn new(deployments: &'a Deployments) -> Self {
        Self { deployments, files: BTreeMap::new(), edits: Vec::new() }
    }

    /// Keeps the edits of `work` only if all of them succeed.
    pub fn all_or_none(&mut self, work: impl FnOnce(&mut Self) -> Edited) -> Edited {
        let before = self.clone();
        work(self).inspect_err(|_| *self = before)
    }

    /// Lists the new file wherever its original is listed.
    pub fn list(&mut self, entry: &Entry) -> Edited {
        let Some(output) = &entry.output else { return Ok(()) };
        let output = resolve(output);
        for kustomization in self.kustomizations_listing(&entry.origin.file) {
            let is_listed =
                |document: &Node| position(&kustomization, document, "resources", &output);
            if self.documents(&kustomization)?.first().and_then(is_listed).is_none() {
                let path = relative(&kustomization, &output);
                let change = format!("add {path} to resources");
                self.edit(&kustomization, change, |text| {
                    lists::append(text, "resources", &json!(path))
                })?;
            }
        }
        Ok(())
    }

    /// `entries` all come from one document or generator. Remove a file's later originals first, so
    /// that the earlier ones keep their line numbers.
    pub fn remove(&mut self, entries: &[&Entry]) -> Edited {
        let Some(&first) = entries.first() else { return Ok(()) };
        let (file, line) = (&resolve(&first.origin.file), first.origin.line);
        let documents = self.documents(file)?;
        let document = documents.iter().rposition(|it| it.line <= line).unwrap_or_default();
        if first.origin.tool == Some(Tool::Generator) {
            let field = if is_kustomization(file) { "secretGenerator" } else { "secretFrom" };
            // The removal of other originals may have moved its lines.
            let unedited = yaml::documents(&self.files[file].old).unwrap_or_default();
            let mut items = unedited.iter().flat_map(|document| document.items(field));
            let wanted = items.find(|item| item.line == line).map(Node::to_json);
            let position_in = |document: &Node| {
                document.items(field).iter().position(|item| Some(item.to_json()) == wanted)
            };
            let document =
                documents.iter().position(|it| position_in(it).is_some()).unwrap_or(document);
            let position = documents.get(document).and_then(position_in);
            self.remove_item(
                file,
                document,
                field,
                position,
                first.name.as_deref().unwrap_or_default(),
            )?;
        } else if documents.get(document).is_some_and(|it| it.line == line) {
            self.remove_document(file, document)?;
        } else {
            return Err(by_hand(&first.origin.file, "remove it from its List"));
        }
        for entry in entries {
            if entry.handover.replaces_a_base {
                self.delete_base(entry)?;
            }
            if let Some(output) = entry.output.as_deref().map(resolve) {
                let change = "remove target.adopt".into();
                let adopts = |it: &Node| it.text_at(&["target", "adopt"]).is_some();
                if let Some(document) = self.documents(&output)?.iter().position(adopts) {
                    self.edit(&output, change, |text| {
                        lists::remove_entry(text, document, &["target", "adopt"])
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Deletes a generator's input, unless a kustomization or KSOPS still names it.
    pub fn delete_if_unused(&mut self, input: &Path) -> Edited {
        let (input, mut readers) = (&resolve(input), self.kustomizations_listing(input));
        readers.extend(readers.clone().iter().flat_map(|it| self.plugins_of(it)));
        let name = input.file_name().unwrap_or_default().to_string_lossy();
        for reader in readers {
            if self.text(&reader)?.is_some_and(|text| text.contains(&*name)) {
                return Ok(());
            }
        }
        self.delete(input)
    }

    /// Undoes every edit if a root that reads an edited file no longer builds.
    pub fn save(&self, paths: &[PathBuf]) -> Result<(), CommandError> {
        let broken = |deployments: &Deployments| -> Result<Vec<_>, CommandError> {
            let roots =
                deployments.roots(|file| self.files.get(file).is_some_and(Text::is_changed));
            let rendered: Result<Vec<_>, _> =
                roots.par_iter().map(|root| deployments.render(root).map(Result::err)).collect();
            Ok(rendered?.into_iter().flatten().collect())
        };
        if self.edits.is_empty() {
            return Ok(());
        }
        let before = broken(self.deployments)?;
        self.write()?;
        // A given path may have been deleted.
        let paths = Vec::from_iter(paths.iter().filter_map(|path| {
            resolve(path).ancestors().find(|it| it.exists()).map(PathBuf::from)
        }));
        let after = broken(&Deployments::around(&paths, |_| false)?)?;
        let Some(failure) = newly_broken(&before, &after) else { return Ok(()) };
        for (file, Text { encoding, old, .. }) in
            self.files.iter().filter(|(_, it)| it.is_changed())
        {
            atomic::write(file, &encoding.encode(old))?;
        }
        Err(CommandError::failed(format!(
            "no edit was kept, because of what they do to {}: {}. Remove any patch or link that names an original, or --exclude that original",
            failure.place(),
            printable(&failure.finding.message),
        )))
    }

    fn write(&self) -> Result<(), CommandError> {
        for (file, Text { encoding, old, new }) in &self.files {
            if let Some(new) = new.as_ref().filter(|new| *new != old) {
                atomic::replace(file, &encoding.encode(old), &encoding.encode(new))?;
            }
        }
        for (file, _) in self.files.iter().filter(|(_, copy)| copy.new.is_none()) {
            let removed = std::fs::remove_file(file);
            removed.map_err(|error| {
                CommandError::failed(format!("cannot delete {}: {error}", shown(file)))
            })?;
        }
        Ok(())
    }

    /// Whether `file` would still be there.
    pub fn keeps(&self, file: &Path) -> bool {
        self.files.get(&resolve(file)).is_none_or(|copy| copy.new.is_some())
    }

    fn remove_item(
        &mut self,
        file: &Path,
        document: usize,
        field: &str,
        position: Option<usize>,
        name: &str,
    ) -> Edited {
        let change = format!("remove {name} from {field}");
        self.edit(file, change, |text| lists::remove_item(text, document, field, position?))?;
        // KSOPS fails if it has nothing to do.
        let is_idle =
            |it: &Node| is_kind(it, "ksops") && it.get("files").or(it.get("secretFrom")).is_none();
        match self.documents(file)?.get(document).is_some_and(is_idle) {
            true => self.remove_document(file, document),
            false => Ok(()),
        }
    }

    fn remove_document(&mut self, file: &Path, document: usize) -> Edited {
        if self.documents(file)?.iter().filter(|it| !it.is_null()).count() > 1 {
            let change = format!("remove document {}", document + 1);
            return self.edit(file, change, |text| lists::remove_document(text, document));
        }
        for kustomization in self.kustomizations_listing(file) {
            let plugins = self.plugins_of(&kustomization).into_iter().map(|it| (it, "files"));
            let own =
                ["resources", "bases", "generators"].map(|field| (kustomization.clone(), field));
            for (holder, field) in plugins.chain(own) {
                let documents = self.documents(&holder)?;
                for (document, node) in documents.iter().enumerate().rev() {
                    if let found @ Some(_) = position(&kustomization, node, field, file) {
                        self.remove_item(
                            &holder,
                            document,
                            field,
                            found,
                            &relative(&kustomization, file),
                        )?;
                    }
                }
            }
        }
        self.delete(file)
    }

    /// Otherwise the base's Secret would be applied again, beside the KamusSecret.
    fn delete_base(&mut self, entry: &Entry) -> Edited {
        let name = entry.name.as_deref().unwrap_or_default();
        let patch = json!({"$patch": "delete", "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
        let item: Value =
            json!({"target": {"kind": "Secret", "name": name}, "patch": patch.to_string()});
        self.kustomizations_listing(&entry.origin.file).iter().try_for_each(|kustomization| {
            let change = format!("add {item} to patches");
            self.edit(kustomization, change, |text| lists::append(text, "patches", &item))
        })
    }

    fn kustomizations_listing(&self, file: &Path) -> Vec<PathBuf> {
        match is_kustomization(file) {
            true => vec![resolve(file)],
            false => self.deployments.listers_of(file).iter().map(|it| it.to_path_buf()).collect(),
        }
    }

    fn plugins_of(&mut self, kustomization: &Path) -> Vec<PathBuf> {
        let documents = self.documents(kustomization).unwrap_or_default();
        let names = documents.iter().flat_map(|it| it.items("generators")).filter_map(Node::scalar);
        names
            .map(|name| resolve(&kustomization.with_file_name(name)))
            .filter(|it| it.is_file())
            .collect()
    }

    fn text(&mut self, file: &Path) -> Result<Option<Arc<str>>, Finding> {
        if !self.files.contains_key(file) {
            let read = Input::File(file.into()).any_text();
            let (text, encoding) = read.map_err(|error| Rule::Unreadable.finding(error))?;
            let old = Arc::<str>::from(&**text);
            self.files.insert(file.into(), Text { encoding, new: Some(old.clone()), old });
        }
        Ok(self.files[file].new.clone())
    }

    fn documents(&mut self, file: &Path) -> Result<Vec<Node>, Finding> {
        Ok(self.text(file)?.and_then(|text| yaml::documents(&text).ok()).unwrap_or_default())
    }

    fn edit(
        &mut self,
        file: &Path,
        change: String,
        make: impl FnOnce(&str) -> Option<String>,
    ) -> Edited {
        let new = self.text(file)?.and_then(|text| make(&text));
        let new = new.ok_or_else(|| by_hand(&self.deployments.name_of(file), &change))?;
        self.record(file, change, Some(new.into()));
        Ok(())
    }

    fn delete(&mut self, file: &Path) -> Edited {
        if self.text(file)?.is_some() {
            self.record(file, "delete it".into(), None);
        }
        Ok(())
    }

    fn record(&mut self, file: &Path, change: String, new: Option<Arc<str>>) {
        self.files.entry(file.into()).and_modify(|copy| copy.new = new);
        self.edits.push(Edit { file: self.deployments.name_of(file), change });
    }
}

fn by_hand(file: &Path, change: &str) -> Finding {
    Rule::CannotWrite
        .finding(format_args!(
            "{} cannot be edited without changing something else in it",
            shown(file)
        ))
        .help(format_args!("By hand, {change}"))
}

/// The position of `file` in the list `field`, whose paths are relative to `kustomization`.
fn position(kustomization: &Path, document: &Node, field: &str, file: &Path) -> Option<usize> {
    let is_same_file = |path| resolve(&kustomization.with_file_name(path)) == file;
    document.items(field).iter().position(|item| item.scalar().is_some_and(is_same_file))
}

/// The file need not exist yet.
fn resolve(file: &Path) -> PathBuf {
    let folder = file.parent().and_then(|folder| Path::new(".").join(folder).canonicalize().ok());
    folder.zip(file.file_name()).map_or(file.into(), |(folder, name)| folder.join(name))
}

fn relative(kustomization: &Path, file: &Path) -> String {
    let folders = kustomization.ancestors().skip(1).enumerate();
    let (ups, rest) = { folders }
        .find_map(|(ups, folder)| Some((ups, file.strip_prefix(folder).ok()?)))
        .unwrap_or((0, file));
    "../".repeat(ups) + &Vec::from_iter(rest.iter().map(|part| part.to_string_lossy())).join("/")
}

/// The failure of a root that built `before`. Mending one root doesn't make up for breaking another.
fn newly_broken<'a>(before: &[Diagnostic], after: &'a [Diagnostic]) -> Option<&'a Diagnostic> {
    // The two runs may name one file by different paths.
    let root = |failure: &Diagnostic| resolve(failure.file.as_ref());
    let count = |all: &[Diagnostic], of| all.iter().filter(|it| root(it) == root(of)).count();
    after.iter().find(|failure| count(after, failure) > count(before, failure))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_root_that_is_mended_does_not_excuse_one_that_is_broken() {
        let [dev, prod] = ["dev/kustomization.yaml", "prod/kustomization.yaml"]
            .map(|root| [Rule::Unchecked.finding("it doesn't build").on(root)]);
        assert_eq!(newly_broken(&dev, &prod), prod.first());
        assert_eq!(newly_broken(&prod, &prod), None);
        assert_eq!(newly_broken(&prod, &[]), None);
    }
}
