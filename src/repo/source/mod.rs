//! One file: its text, its documents, and every ciphertext in it.

mod form;
pub mod placeholder;
pub mod values;

use zeroize::Zeroizing;

pub use self::form::{Form, names_a_secret};
use self::values::FoundValue;
use super::diagnostic::{Diagnostic, Rule};
use crate::document::node::Node;
use crate::document::template::has_bare_action;
use crate::document::{LineError, objects};
use crate::files::input::{FileError, Input, InputError};
use crate::files::walk::FoundFile;
use crate::util::text::Encoding;

pub struct SourceFile {
    pub input: Input,
    pub text: Zeroizing<String>,
    pub encoding: Encoding,
    pub form: Form,
    /// With each list replaced by its items, and a template's actions by variables.
    pub documents: Vec<Node>,
}

impl SourceFile {
    /// A file of any kind, even one that is no text.
    pub fn read(file: &FoundFile) -> Result<Self, Diagnostic> {
        let name = || file.input.name();
        if let Some(reason) = file.reason_to_skip() {
            return Err(Rule::Unchecked.finding(reason).at(name(), 1));
        }
        let read = file.input.any_text();
        let text = read.map_err(|error| Rule::Unreadable.finding(error).at(name(), 1))?;
        Ok(Self::new(file.input.clone(), text, file.is_named))
    }

    /// A file that is meant to be a manifest, whatever its name.
    pub fn open(input: Input) -> Result<Self, InputError> {
        let text = input.text_and_encoding()?;
        Ok(Self::new(input, text, true))
    }

    pub fn new(
        input: Input,
        (text, encoding): (Zeroizing<String>, Encoding),
        is_named: bool,
    ) -> Self {
        let (form, documents) = form::parse(input.path(), &text, is_named);
        Self { input, text, encoding, form, documents }
    }

    /// For a text that is known to hold no object of interest.
    pub fn unparsed(input: Input, (text, encoding): (Zeroizing<String>, Encoding)) -> Self {
        Self { input, text, encoding, form: Form::Text, documents: Vec::new() }
    }

    /// As if from standard input.
    pub fn of_text(text: &str) -> Self {
        Self::new(Input::Stdin, (text.to_owned().into(), Encoding::Bytes), true)
    }

    /// The ciphertexts of each document in order, and then those outside any document.
    pub fn values(&self) -> Vec<FoundValue> {
        values::in_file(&self.text, &self.documents, self.form == Form::Manifest)
    }

    /// The objects as kubectl would read them: a template's actions count as text.
    pub fn into_objects(self) -> Result<Vec<Node>, FileError> {
        if self.form == Form::Manifest {
            return Ok(self.documents);
        }
        match objects::parse(&self.text) {
            Ok(objects) if !objects.iter().any(has_bare_action) => Ok(objects),
            Err(error) if !matches!(self.form, Form::Template | Form::HelmTemplate) => {
                Err(self.input.invalid(error.into()))
            }
            _ => {
                let has_action = |line: &str| line.contains("{{") || line.contains("{%");
                let line = 1 + self.text.lines().position(has_action).unwrap_or_default();
                let message = "it is a template. Render it first, as with `helm template`".into();
                Err(self.input.invalid(LineError { line, message }))
            }
        }
    }
}
